//go:build integration && linux

package faults

import (
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/millrace-broker/millrace/test/internal/harness"
	"github.com/millrace-broker/millrace/test/internal/history"
)

// fillSegments gives every replica of a new partition several segments, and returns its end.
func (s *script) fillSegments(leader *node) (p history.Partition, end int64) {
	s.createLedBy(leader, harness.Settings{"segment.bytes": "1024"})
	w, p := s.newWriter("writer"), s.partition(0)
	for range 30 {
		end = w.put(p, "") + 1
	}
	s.awaitHealth()
	return p, end
}

// stopWithSegments fills several segments, stops a broker that has them, and returns the path of a middle one.
func (s *script) stopWithSegments(victim *node) (middle string) {
	p, _ := s.fillSegments(victim)
	victim.Stop()
	paths := victim.segments(p)
	if len(paths) < 3 {
		s.t.Fatalf("broker %d has only the segments %v", victim.id, paths)
	}
	return paths[1+s.random.IntN(len(paths)-2)]
}

func loseSegment(s *script, victim *node) {
	harness.Check(s.t, removeFiles(s.random, s.stopWithSegments(victim), nil))
	s.returnAsLeader(victim)
}

// repairBatch damages a batch, and has an operator cut it out although other brokers have it whole.
func repairBatch(s *script, victim *node) {
	path := s.stopWithSegments(victim)
	data, err := os.ReadFile(path)
	harness.Check(s.t, err)
	data[len(data)-1] ^= 0xff
	harness.Check(s.t, os.WriteFile(path, data, 0o644))

	dir := strings.Replace(filepath.Dir(path), victim.disk.Outside, victim.disk.Dir, 1)
	repair := []string{harness.MillraceBinary(s.t), "log", "repair", "--accept-loss", dir}
	harness.NewCommand(s.t, slices.Concat(victim.disk.Enter, repair)...).Must()
	s.returnAsLeader(victim)
}
