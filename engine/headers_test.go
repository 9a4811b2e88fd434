package engine

import (
	"bytes"
	"fmt"
	"math"
	"slices"
	"testing"

	"github.com/millrace-broker/millrace/segment/batch"
)

// These tests harm the fields of a header that no checksum covers: the offset and the leader epoch.

// copyTo has a follower copy the log until it has all of it, or either side refuses.
func (f *fixture) copyTo(follower *fixture, maxBytes int) error {
	var r Range
	defer r.Release()
	for follower.Bounds().End < f.Bounds().End {
		if err := f.Read(follower.Bounds().End, ReadOptions{MaxBytes: maxBytes, AtLeastOne: true, Isolation: ReadToEnd}, &r); err != nil {
			return err
		}
		data := make([]byte, r.Len())
		_, err := r.ReadAt(data, 0)
		f.ok(err)
		if _, err := follower.Replicate(data, math.MaxInt32); err != nil {
			return err
		}
	}
	return nil
}

func TestAFlippedOffsetIsNeverCopied(t *testing.T) {
	for _, batches := range []int{1, 3, 100} {
		for _, offset := range []int{6, 8, 11, 19} {
			for _, bit := range []byte{1, 2, 4, 64} {
				t.Run(fmt.Sprintf("%d at a time, offset %d, bit %d", batches, offset, bit), func(t *testing.T) {
					f, follower := newScrubFixture(t), newFixture(t, smallSegments(), replicated)
					peer := f.copyAsPeer()
					f.edit(logFile(int64(offset/6*6), ".log"), func(d []byte) []byte {
						d[offset%6*filledSize+7] ^= bit
						return d
					})
					if f.copyTo(follower, batches*filledSize) == nil {
						t.Fatalf("it was copied:\n%s", follower.contents(ReadToEnd))
					}
					f.scrub()
					f.ok(f.mendAll(peer))
					f.ok(f.copyTo(follower, batches*filledSize))
					equal(t, "the copy", follower.contents(ReadToEnd), f.contents(ReadToEnd))
				})
			}
		}
	}
}

func TestAReadDoesNotStepOverAFlippedOffset(t *testing.T) {
	for _, interval := range []int64{1, 4096} {
		for _, to := range []byte{0, 12} {
			t.Run(fmt.Sprintf("index interval %d, to %d", interval, to), func(t *testing.T) {
				config := DefaultConfig()
				config.IndexIntervalBytes = interval
				f := newFixture(t, config, replicated, unthrottled)
				f.fill(30)
				f.edit(logFile(0, ".log"), func(d []byte) []byte {
					d[8*filledSize+7] = to
					return d
				})
				var r Range
				defer r.Release()
				f.fails(f.Read(8, ReadOptions{MaxBytes: 1 << 20, Isolation: ReadToEnd}, &r), ErrCorruptLog)
				f.settle()
				equal(t, "damage", f.damaged(), "8-8")
			})
		}
	}
}

// newEpochsFixture has leader epochs 0 to 3, with so many batches each.
func newEpochsFixture(t *testing.T, batches int) *fixture {
	t.Helper()
	f := newFixture(t, smallSegments(), replicated, unthrottled)
	for epoch := range int32(4) {
		f.ok(f.BeginEpoch(epoch))
		f.fill(batches)
	}
	f.SetHighWatermark(f.Bounds().End)
	return f
}

func TestAWrongEpochFileCondemnsNoBatch(t *testing.T) {
	for right, wrong := range map[string]string{"2 8\n": "2 9\n", "1 4\n": "1 7\n", "3 12\n": "3 11\n"} {
		f := newEpochsFixture(t, 4)
		f.restart(func() {
			f.edit("/a/t-0/leader-epoch-checkpoint", func(d []byte) []byte { return bytes.Replace(d, []byte(right), []byte(wrong), 1) })
		})
		f.scrub()
		equal(t, "damage with "+wrong, f.damaged(), "")
	}
}

func TestAFlippedEpochAtTheEdgeOfASegmentIsFound(t *testing.T) {
	for offset, bit := range map[int]byte{11: 1, 12: 2, 19: 4} {
		f := newEpochsFixture(t, 5)
		f.edit(logFile(int64(offset/6*6), ".log"), func(d []byte) []byte {
			d[offset%6*filledSize+15] ^= bit
			return d
		})
		f.scrub()
		equal(t, "damage", f.damaged(), fmt.Sprintf("%d-%d", offset, offset))
	}
}

func TestAFollowerRefusesAFlippedEpoch(t *testing.T) {
	for _, position := range []int{0, filledSize} {
		f, follower := newEpochsFixture(t, 5), newFixture(t, smallSegments(), replicated)
		for _, base := range []int64{0, 6} {
			_, err := follower.Replicate(f.bytesOf(logFile(base, ".log")), 3)
			f.ok(err)
		}
		data := bytes.Clone(f.bytesOf(logFile(12, ".log")))
		data[position+15] ^= 2
		_, err := follower.Replicate(data, 3)
		f.fails(err, batch.ErrCorrupt)
		equal(t, "the epoch at 11", follower.EpochAt(11), 2)
	}
}

func TestAFlippedEpochThatHasRewrittenTheHistoryIsFound(t *testing.T) {
	f, follower := newEpochsFixture(t, 5), newFixture(t, smallSegments(), replicated, unthrottled)
	f.edit(logFile(12, ".log"), func(d []byte) []byte {
		d[filledSize+15] ^= 2
		return d
	})
	for _, base := range []int64{0, 6, 12, 18} {
		// A batch that comes alone from a Kafka leader has no neighbour to contradict it.
		for b := range slices.Chunk(f.bytesOf(logFile(base, ".log")), filledSize) {
			_, err := follower.Replicate(b, math.MaxInt32)
			f.ok(err)
		}
	}
	follower.scrub()
	equal(t, "damage", follower.damaged(), "13-13")
}

func TestAFlippedOffsetThatOverlapsOnlyAPartOfItsNeighbourIsFound(t *testing.T) {
	records := []string{"a=1", "b=2", "c=3", "d=4"}
	for _, to := range []byte{3, 5} {
		f := newFixture(t, DefaultConfig(), replicated, unthrottled)
		for offset := int64(0); offset < 12; offset += 4 {
			b := plain(records...)
			b.SetBaseOffset(offset)
			_, err := f.Replicate(b, 0)
			f.ok(err)
		}
		f.SetHighWatermark(12)
		var r, earlier Range
		defer r.Release()
		defer earlier.Release()
		options := ReadOptions{MaxBytes: 1 << 20, Isolation: ReadToEnd}
		f.ok(f.Read(0, options, &earlier))
		f.edit(logFile(0, ".log"), func(d []byte) []byte {
			d[len(d)/3+7] = to
			return d
		})
		f.fails(f.Read(4, options, &r), ErrCorruptLog)
		f.ok(f.Read(0, options, &r))
		equal(t, "the bytes before it", r.Len(), len(plain(records...)))
		var fault error
		for _, err := range earlier.Batches() {
			fault = err
		}
		f.fails(fault, ErrCorruptLog)
	}
}
