package engine

import (
	"math/rand/v2"
	"testing"
)

func TestASyncedDeletionSurvivesAPowerCut(t *testing.T) {
	for seed := range uint64(20) {
		f := newFixture(t, DefaultConfig())
		f.fill(3)
		f.restart()
		f.ok(f.engine.Delete(testPartition))
		f.ok(f.engine.SyncDeletions([]Partition{testPartition}))
		f.disk = f.disk.PowerCut(rand.New(rand.NewPCG(seed, 0)))
		f.restart()
		equal(t, "logs", len(f.engine.Logs()), 0)
	}
}
