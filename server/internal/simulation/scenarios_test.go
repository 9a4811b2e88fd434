package simulation

import (
	"fmt"
	"maps"
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// scenarios each aim at one kind of fault, which random faults alone would seldom bring about.
var scenarios = map[string]scenario{
	"long-absence":       {clusterSize, longAbsence},
	"late-write":         {clusterSize, lateRequests(kmsg.Produce)},
	"late-end":           {clusterSize, lateRequests(kmsg.EndTxn)},
	"late-offset-commit": {clusterSize, lateRequests(kmsg.TxnOffsetCommit)},
	"late-markers":       {clusterSize, lateRequests(kmsg.WriteTxnMarkers)},
	"recreated-topic":    {clusterSize, recreatedTopic},
	"damaged-log":        {brokerCount, damagedLog},
}

// forScenarios runs each scenario with one seed for every so many that TestSeeds runs.
func forScenarios(t *testing.T, every uint64, run func(*testing.T, scenario, uint64)) {
	t.Helper()
	if testing.Short() {
		every *= 3
	}
	for _, name := range slices.Sorted(maps.Keys(scenarios)) {
		t.Run(name, func(t *testing.T) {
			for i := range max(1, *seedCount/every) {
				seed := *firstSeed + i
				t.Run(fmt.Sprint(seed), func(t *testing.T) { run(t, scenarios[name], seed) })
			}
		})
	}
}

func TestScenarios(t *testing.T) {
	forScenarios(t, 10, func(t *testing.T, s scenario, seed uint64) {
		t.Helper()
		s.simulate(t, seed)
	})
}

func TestScenariosReplay(t *testing.T) {
	forScenarios(t, 100, func(t *testing.T, s scenario, seed uint64) {
		t.Helper()
		s.replay(t, seed)
	})
}
