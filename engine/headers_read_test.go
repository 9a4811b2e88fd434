package engine

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/millrace-broker/millrace/segment/batch"
)

// servedFrom returns the batches that a consumer is sent, up to the log's end or the first error. It checks none of them.
func (f *fixture) servedFrom(offset int64, maxBytes int) (served []batch.Batch, err error) {
	var r Range
	defer r.Release()
	for offset < f.Bounds().HighWatermark {
		if err := f.Read(offset, ReadOptions{MaxBytes: maxBytes, AtLeastOne: true}, &r); err != nil {
			return served, err
		}
		if r.Len() == 0 || int64(len(served)) > r.Bounds.End {
			return served, fmt.Errorf("no progress at offset %d, and no error", offset)
		}
		data := make([]byte, r.Len())
		_, err := r.ReadAt(data, 0)
		f.ok(err)
		for len(data) > 0 {
			var b batch.Batch
			b, data, err = batch.Next(data)
			f.ok(err)
			served, offset = append(served, b), b.LastOffset()+1
		}
	}
	return served, nil
}

func sameBatch(a, b batch.Batch) bool { return slices.Equal(a, b) }

// servesNothingBeyond makes sure that consumers who start below end are sent only intact batches, and then get an error.
func (f *fixture) servesNothingBeyond(intact []batch.Batch, end int64, someBytes int) {
	f.t.Helper()
	for from := range end {
		if len(intact) > 0 && intact[0].LastOffset() < from {
			intact = intact[1:]
		}
		for _, maxBytes := range []int{1, someBytes, 1 << 20} {
			got, err := f.servedFrom(from, maxBytes)
			if !errors.Is(err, ErrCorruptLog) || !slices.EqualFunc(got, intact[:min(len(got), len(intact))], sameBatch) {
				f.t.Fatalf("with damage below offset %d, from %d by %d bytes: %d batches, then %v", end, from, maxBytes, len(got), err)
			}
		}
	}
}

func TestAConsumerIsNeverSentAFlippedOffset(t *testing.T) {
	const batches, perSegment = 15, 6
	shapes := map[string][]string{
		"one record":    {"a=1"},
		"three records": {"a=1", "b=2", "c=3"},
		"large":         {"a=" + strings.Repeat("v", 5000), "b=2"},
	}
	for name, records := range shapes {
		for _, interval := range []int64{1, 4096} {
			t.Run(fmt.Sprintf("%s, index interval %d", name, interval), func(t *testing.T) {
				size, span := len(plain(records...)), len(records)
				config := DefaultConfig()
				config.SegmentBytes, config.IndexIntervalBytes = int64(perSegment*size), interval
				f := newFixture(t, config)
				for range batches {
					f.add(plain(records...))
				}
				want, err := f.servedFrom(0, 1<<20)
				f.ok(err)
				for victim := range batches {
					for _, bit := range []int{0, 1, 2, 3, 5, 20, 40, 62, 63} {
						flip := func(d []byte) []byte {
							d[victim%perSegment*size+7-bit/8] ^= 1 << (bit % 8)
							return d
						}
						path := logFile(int64(victim/perSegment*perSegment*span), ".log")
						f.edit(path, flip)
						f.servesNothingBeyond(want[:victim], int64((victim+1)*span), 3*size)
						f.edit(path, flip)
					}
				}
			})
		}
	}
}

func TestAFlippedOffsetThatAConsumerMeetsIsMended(t *testing.T) {
	for _, victim := range []int{6, 8, 11} {
		for _, bit := range []byte{1, 2, 64} {
			for _, stopped := range []bool{false, true} {
				if stopped && victim == 11 {
					continue // Start-up sets a log aside whose segments overlap.
				}
				t.Run(fmt.Sprintf("offset %d, bit %d, while stopped %v", victim, bit, stopped), func(t *testing.T) {
					f := newScrubFixture(t)
					peer := f.copyAsPeer()
					want, err := f.servedFrom(0, 1<<20)
					f.ok(err)
					harm := func() {
						f.edit(logFile(6, ".log"), func(d []byte) []byte {
							d[victim%6*filledSize+7] ^= bit
							return d
						})
					}
					if stopped {
						f.restart(harm)
					} else {
						harm()
					}
					got, err := f.servedFrom(0, 1<<20)
					f.fails(err, ErrCorruptLog)
					equal(t, "all before it is served", slices.EqualFunc(got, want[:victim], sameBatch), true)
					f.settle()
					equal(t, "damage", f.damaged(), fmt.Sprintf("%d-%d", victim, victim))
					f.ok(f.mendAll(peer))
					got, err = f.servedFrom(0, 1<<20)
					f.ok(err)
					equal(t, "all is served", slices.EqualFunc(got, want, sameBatch), true)
				})
			}
		}
	}
}

// setEpoch changes the file of a log that has small segments.
func (f *fixture) setEpoch(offset int, epoch int32) {
	f.edit(logFile(int64(offset/6*6), ".log"), func(d []byte) []byte {
		batch.Batch(d[offset%6*filledSize:]).SetLeaderEpoch(epoch)
		return d
	})
}

func TestAWrongEpochThatStaysInOrderIsNotServed(t *testing.T) {
	for offset, epoch := range map[int]int32{9: 2, 10: 1, 14: 3, 15: 2} {
		f := newEpochsFixture(t, 5)
		f.setEpoch(offset, epoch)
		got, err := f.servedFrom(0, 1<<20)
		f.fails(err, ErrCorruptLog)
		equal(t, "batches served", len(got), offset)
		f.settle()
		equal(t, "damage", f.damaged(), fmt.Sprintf("%d-%d", offset, offset))
	}
}

func TestAnEpochThatTheLogNeverHadIsFoundAfterARestart(t *testing.T) {
	for _, offset := range []int{3, 4, 11, 12} {
		f := newFixture(t, smallSegments(), replicated, unthrottled)
		for epoch := range int32(4) {
			f.ok(f.BeginEpoch(epoch * 2))
			f.fill(4)
		}
		f.restart()
		f.setEpoch(offset, int32((offset+1)/4*2-1))
		f.scrub()
		equal(t, "damage", f.damaged(), fmt.Sprintf("%d-%d", offset, offset))
	}
}

func TestEpochsThatFallAndStayDownAreServed(t *testing.T) {
	f := newFixture(t, DefaultConfig(), replicated, unthrottled)
	for offset, epoch := range []int32{0, 0, 5, 5, 5, 3, 3} {
		b := plain("a=1")
		b.SetBaseOffset(int64(offset))
		b.SetLeaderEpoch(epoch)
		_, err := f.Replicate(b, 5)
		f.ok(err)
	}
	f.SetHighWatermark(7)
	f.scrub()
	got, err := f.servedFrom(0, 1<<20)
	f.ok(err)
	equal(t, "batches served", len(got), 7)
}
