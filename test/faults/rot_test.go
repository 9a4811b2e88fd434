//go:build integration && linux

package faults

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/millrace-broker/millrace/segment/batch"
	"github.com/millrace-broker/millrace/test/internal/harness"
	"github.com/millrace-broker/millrace/test/internal/history"
)

// injury is what a disk does to a closed segment, whose content is given.
type injury func(random *rand.Rand, path string, content []byte) error

// flipBit aims at the low bytes of a batch's offset half of the time, as no checksum covers it and chance seldom hits it.
func flipBit(random *rand.Rand, path string, content []byte) error {
	at := random.IntN(len(content))
	if random.IntN(2) == 0 {
		start := 0
		for size := batch.Batch(content).Size(); start+size <= at; size = batch.Batch(content[start:]).Size() {
			start += size
		}
		at = start + 7 - random.IntN(2)
	}
	file, err := os.OpenFile(path, os.O_WRONLY, 0)
	if err != nil {
		return err
	}
	_, err = file.WriteAt([]byte{content[at] ^ 1<<random.IntN(8)}, int64(at))
	return errors.Join(err, file.Close())
}

func cutFile(random *rand.Rand, path string, content []byte) error {
	return os.Truncate(path, random.Int64N(int64(len(content))))
}

// removeFiles takes the indexes too, so that only the gap in the offsets tells of the segment.
func removeFiles(_ *rand.Rand, path string, _ []byte) error {
	files, err := filepath.Glob(strings.TrimSuffix(path, "log") + "*")
	for _, path := range files {
		err = errors.Join(err, os.Remove(path))
	}
	return err
}

var injuries = []injury{flipBit, cutFile, removeFiles}

// wound is an injured segment.
type wound struct {
	victim        *node
	partition     history.Partition
	path          string
	batches       []batch.Batch // as they were
	before, after []byte
}

func (r *run) injure(victim *node, p history.Partition, path string, how injury) (err error) {
	w := wound{victim: victim, partition: p, path: path}
	if w.batches, err = wholeBatches(path); err != nil || len(w.batches) == 0 {
		return errors.Join(err, fmt.Errorf("%s has no batches", path))
	}
	for _, b := range w.batches {
		w.before = append(w.before, b...)
	}
	if err := how(r.random, path, w.before); err != nil {
		return err
	}
	w.after, _ = os.ReadFile(path) // It may be gone.
	r.t.Logf("broker %d has a wound in %s: %d bytes of %d are left", victim.id, path, len(w.after), len(w.before))
	r.wounds = append(r.wounds, w)
	return nil
}

// healed is nil once the replica has the batches again, or has no business to.
func (w wound) healed() error {
	if w.partition.Topic == compacted || strings.HasPrefix(w.partition.Topic, "__") {
		if now, err := os.ReadFile(w.path); err == nil && bytes.Equal(now, w.after) {
			return fmt.Errorf("%s is still injured", w.path)
		}
		return nil
	}
	now, err := w.victim.batches(w.partition)
	if err != nil || len(now) == 0 { // A reassignment may have taken the replica away.
		return err
	}
	for _, want := range w.batches {
		if !slices.ContainsFunc(now, func(b batch.Batch) bool { return bytes.Equal(b, want) }) {
			return fmt.Errorf("broker %d lacks offset %d of %s", w.victim.id, want.BaseOffset(), w.partition)
		}
	}
	return nil
}

// healing is nil once every wound has healed.
func (r *run) healing() error {
	for len(r.wounds) > 0 {
		if err := r.wounds[0].healed(); err != nil {
			return err
		}
		r.wounds = r.wounds[1:]
	}
	return nil
}

// rot returns a fault that injures a closed segment of one of the topics under a running broker, be it leader or follower.
func rot(name string, how injury, topics ...string) fault {
	return fault{name: name, wipes: true, inflict: func(r *run, victim *node) func() {
		harness.Eventually(r.t, "a segment to injure", func() error {
			p := partitionsIn(topics[r.random.IntN(len(topics))])[r.random.IntN(partitionCount)]
			paths := victim.segments(p)
			if len(paths) < 2 {
				return fmt.Errorf("%s has only %v", p, paths)
			}
			return r.injure(victim, p, paths[r.random.IntN(len(paths)-1)], how)
		})
		return func() {}
	}}
}

// rotTwoReplicas injures different segments of the leader and of a follower, and has a consumer read them at once.
func rotTwoReplicas(s *script, leader *node) {
	p, end := s.fillSegments(leader)
	follower := s.others(leader)[s.random.IntN(brokerCount-1)]
	led, followed := leader.segments(p), follower.segments(p)
	// Replicas need not roll at the same offsets, so the two lie far apart.
	paths := []string{led[len(led)-2], followed[0]}
	for i, victim := range []*node{leader, follower} {
		err := s.injure(victim, p, paths[i], injuries[s.random.IntN(len(injuries))])
		harness.Check(s.t, err)
	}
	s.readUpTo(p, end)
	harness.Eventually(s.t, "the wounds to heal", s.healing)
}

// readUpTo records what a new consumer is given, and fails if it is stuck before an offset.
func (s *script) readUpTo(p history.Partition, end int64) {
	consumer, err := kgo.NewClient(s.options(kgo.ConsumeTopics(p.TopicName()))...)
	harness.Check(s.t, err)
	defer consumer.Close()
	ctx, cancel := context.WithTimeout(s.t.Context(), harness.Patience)
	defer cancel()
	for next := map[history.Partition]int64{}; next[p] < end; {
		fetches := consumer.PollFetches(ctx)
		if ctx.Err() != nil {
			s.t.Fatalf("a consumer of %s is stuck at offset %d", p, next[p])
		}
		s.load.recordReads(fetches, next)
	}
}
