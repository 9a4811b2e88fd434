package repair

import (
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/millrace-broker/millrace/internal/logdir"
	"github.com/millrace-broker/millrace/segment/batch"
)

// Start-up reads little of a log that was closed cleanly, so these are the kinds of damage that both can see.
func TestStartUpAndRepairAgreeOnWhatIsLost(t *testing.T) {
	original := write(t, func(w *writer) {
		for range 200 {
			w.add(1, batch.None)
		}
	})
	_, whole := consume(t, original)
	for seed := range uint64(60) {
		rng := rand.New(rand.NewPCG(seed, 0))
		partition := duplicate(t, original)
		var done []string
		claim := func(file string, choices ...int64) {
			offset := choices[rng.IntN(len(choices))]
			done = append(done, fmt.Sprint(file, "=", offset))
			check(os.WriteFile(filepath.Join(partition, "..", file), logdir.Offsets{orders: offset}.Encode(), 0o600))
		}
		claim(logdir.RecoveryPointCheckpoint, whole.End, whole.End+80)
		claim(logdir.HighWatermarkCheckpoint, whole.End, whole.End-1, whole.End+80, 0)
		segments := must(filepath.Glob(filepath.Join(partition, "*.log")))
		stem := segments[1+rng.IntN(len(segments)-1)]
		stem = stem[:len(stem)-len(".log")]
		for _, pattern := range [][]string{nil, nil, {".log"}, {".*"}}[rng.IntN(4)] {
			for _, file := range must(filepath.Glob(stem + pattern)) {
				done = append(done, "removed "+filepath.Base(file))
				check(os.Remove(file))
			}
		}

		report := must(Verify(t.Context(), partition, quick))
		lost := slices.ContainsFunc(report.Findings, func(f Finding) bool { return f.Lost })
		e := openEngine(t, filepath.Dir(duplicate(t, partition)))
		offline := len(e.Damaged()) > 0
		check(e.Close())
		if offline != lost {
			t.Errorf("seed %d, %q: start-up goes offline: %v; verify finds records lost: %v", seed, done, offline, lost)
		}
		must(Repair(t.Context(), partition, quick))
		if _, bounds := consume(t, partition); !lost && bounds.End != whole.End {
			t.Errorf("seed %d, %q: the repair moved the end from %d to %d", seed, done, whole.End, bounds.End)
		}
	}
}
