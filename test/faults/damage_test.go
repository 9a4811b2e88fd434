//go:build integration && linux

package faults

import (
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/millrace-broker/millrace/test/internal/harness"
)

// stopWithSegments fills several segments, stops a broker that has them, and returns the path of a middle one.
func (s *script) stopWithSegments(victim *node) (middle string) {
	s.createLedBy(victim, harness.Settings{"segment.bytes": "1024"})
	w, p := s.newWriter("writer"), s.partition(0)
	for range 20 {
		w.put(p, "")
	}
	s.awaitHealth()
	victim.Stop()
	paths := victim.segments(p)
	if len(paths) < 3 {
		s.t.Fatalf("broker %d has only the segments %v", victim.id, paths)
	}
	return paths[1+s.random.IntN(len(paths)-2)]
}

// loseSegment removes a segment with its indexes, so that only the gap in the offsets tells of it.
func loseSegment(s *script, victim *node) {
	files, err := filepath.Glob(strings.TrimSuffix(s.stopWithSegments(victim), "log") + "*")
	harness.Check(s.t, err)
	for _, path := range files {
		harness.Check(s.t, os.Remove(path))
	}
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
