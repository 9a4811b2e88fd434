//go:build integration && soak && linux

package faults

import (
	"flag"
	"fmt"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/millrace-broker/millrace/test/internal/harness"
	"github.com/millrace-broker/millrace/test/internal/history"
	"github.com/millrace-broker/millrace/test/internal/planted"
)

var (
	firstSeed     = flag.Uint64("seed", 1, "the first seed")
	seedCount     = flag.Uint64("seeds", 20, "how many seeds to run")
	faultsPerSeed = flag.Int("faults", 25, "how many faults each seed inflicts")
)

func TestSoak(t *testing.T) { soakSeeds(t, false) }

func TestSoakOnTheQuorum(t *testing.T) { soakSeeds(t, true) }

// soakSeeds runs each seed with the default durability, and every fourth again with millrace.durability=replication.
func soakSeeds(t *testing.T, onQuorum bool) {
	t.Helper()
	soak := func(name string, seed uint64, s setup) {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			survive(t, seed, *faultsPerSeed, s)
		})
	}
	for seed := *firstSeed; seed < *firstSeed+*seedCount; seed++ {
		soak(fmt.Sprint(seed), seed, setup{onQuorum: onQuorum})
		if seed%4 == 0 {
			soak(fmt.Sprint(seed, "-replication"), seed, setup{onQuorum: onQuorum, replication: true})
		}
	}
}

func TestFaultsUnderTheRaceDetector(t *testing.T) {
	binary := build(t, "-race")
	t.Run("ZooKeeper", func(t *testing.T) { survive(t, *firstSeed, *faultsPerSeed, setup{binary: binary}) })
	t.Run("quorum", func(t *testing.T) { survive(t, *firstSeed, *faultsPerSeed, setup{binary: binary, onQuorum: true}) })
}

func build(t *testing.T, flags ...string) (binary string) {
	t.Helper()
	binary = filepath.Join(t.TempDir(), "millrace")
	args := slices.Concat([]string{"build", "-buildvcs=false", "-o", binary}, flags, []string{"../../cmd/millrace"})
	if output, err := exec.CommandContext(t.Context(), "go", args...).CombinedOutput(); err != nil {
		t.Fatalf("building: %v\n%s", err, output)
	}
	return binary
}

func TestTheCheckerFindsPlantedBugs(t *testing.T) {
	for name, test := range map[string]struct {
		exposure func(*run, *node) func()
		want     history.Kind
	}{
		"acknowledging before replication":       {isolate, history.Lost},
		"truncating to the high watermark":       {killAll, history.Lost},
		"skipping duplicate detection":           {loseReplies, history.Duplicated},
		"ignoring an abort marker":               {kill, history.AbortedRead},
		"acknowledging before the leader's sync": {cutPowerBehindOneDisk, history.Lost},
		"fetching before the follower's sync":    {cutPowerBehindOneDisk, history.Lost},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := startRun(startCluster(t, setup{binary: build(t, "-overlay", plant(t, name))}), *firstSeed)
			for range 2 {
				r.round(chores[0], longestFault, fault{name: "the exposing fault", inflict: test.exposure})
			}
			r.requireAnomaly(test.want)
		})
	}
}

// TestTheCheckerFindsPlantedBugsInGroups isolates one broker after another, until the bug has shown.
func TestTheCheckerFindsPlantedBugsInGroups(t *testing.T) {
	const mostRounds = 12
	for name, want := range map[string]history.Kind{
		"handing over before the revocation":       history.TwoOwners,
		"finishing a record whose lock ends":       history.Abandoned,
		"confirming a verdict before it is stored": history.Returned,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := startRun(startCluster(t, setup{binary: build(t, "-overlay", plant(t, name)), onQuorum: true, groups: true}), *firstSeed)
			for r.inflicted < mostRounds && r.stall == nil && !r.hasShown(want) {
				r.round(chores[0], longestFault, fault{name: "isolate", inflict: isolate})
			}
			r.requireAnomaly(want)
		})
	}
}

// hasShown looks at a history that is still growing. In place of the final logs it takes what the share group has passed.
func (r *run) hasShown(want history.Kind) (shown bool) {
	r.load.record(func(h *history.History) {
		sofar, passed := *h, map[history.Partition]int64{}
		for _, start := range h.Shares.Starts {
			passed[start.Partition] = start.Offset
		}
		sofar.Logs = map[history.Partition]history.Log{}
		for _, w := range h.Writes {
			if log := sofar.Logs[w.Partition]; w.Partition.Topic == ledger && w.Acknowledged && w.Offset < passed[w.Partition] {
				log.Records = append(log.Records, history.Record{Offset: w.Offset, Value: w.Value})
				sofar.Logs[w.Partition] = log
			}
		}
		shown = includes(history.Check(&sofar), want)
	})
	return shown
}

func includes(anomalies []history.Anomaly, want history.Kind) bool {
	return slices.ContainsFunc(anomalies, func(a history.Anomaly) bool { return a.Kind == want })
}

func (r *run) requireAnomaly(want history.Kind) {
	r.t.Helper()
	if !includes(r.verdict(), want) {
		r.t.Errorf("the checker reported no %s", want)
	}
}

func TestTheSimulationFindsPlantedBugs(t *testing.T) {
	for _, bug := range []string{
		"acknowledging before replication", "not waiting for a joining member", "not noticing divergence", "trusting a restarted member",
		"electing the first log to report", "committing without eligible replicas", "going by min.insync.replicas alone",
	} {
		t.Run(bug, func(t *testing.T) { simulate(t, bug, "TestSeeds$") })
	}
}

func TestEachScenarioFindsItsPlantedBug(t *testing.T) {
	for _, scenario := range []string{
		"damaged-log", "long-absence", "late-write", "late-offset-commit", "late-end", "late-markers", "recreated-topic",
	} {
		t.Run(scenario, func(t *testing.T) { simulate(t, scenario, "TestScenarios$/"+scenario) })
	}
}

// simulate wants the simulation's tests that match pattern to find the bug.
func simulate(t *testing.T, bug, pattern string) {
	t.Helper()
	output, _ := exec.CommandContext(t.Context(), "go", "test", "-vet=off", "-overlay", plant(t, bug), "../../server/internal/simulation",
		"-failfast", "-run", pattern, "-seeds", "1000").CombinedOutput()
	if !strings.Contains(string(output), "invariant broken") {
		t.Fatalf("the simulation broke no invariant:\n%s", output)
	}
	t.Logf("%s", output)
}

// plant returns a file that has the go command build with the bug.
func plant(t *testing.T, bug string) string {
	t.Helper()
	overlay, err := planted.Bugs[bug].Overlay("../..", t.TempDir())
	harness.Check(t, err)
	return overlay
}
