//go:build integration && soak && linux

package faults

import (
	"encoding/json"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/millrace-broker/millrace/test/internal/harness"
	"github.com/millrace-broker/millrace/test/internal/history"
)

var (
	firstSeed     = flag.Uint64("seed", 1, "the first seed")
	seedCount     = flag.Uint64("seeds", 20, "how many seeds to run")
	faultsPerSeed = flag.Int("faults", 25, "how many faults each seed inflicts")
)

func TestSoak(t *testing.T) {
	for seed := *firstSeed; seed < *firstSeed+*seedCount; seed++ {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			t.Parallel()
			survive(t, seed, *faultsPerSeed, "")
		})
	}
}

func TestFaultsUnderTheRaceDetector(t *testing.T) {
	survive(t, *firstSeed, *faultsPerSeed, build(t, "-race"))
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

// plantedBug is a change to the broker's source, and a fault that should expose it.
type plantedBug struct {
	file, sound, broken string
	exposure            func(*run, *node) func()
	want                history.Kind
}

func TestTheCheckerFindsPlantedBugs(t *testing.T) {
	for name, bug := range map[string]plantedBug{
		"acknowledging before replication": {
			"server/internal/replica/append.go", "opts.AllAcks && outcome.highWatermark <= w.Result.LastOffset", "false", isolate, history.Lost,
		},
		"truncating to the high watermark": {
			"server/internal/replica/partition.go", "if err := log.BeginEpoch(epoch);",
			"_ = log.Truncate(log.Bounds().HighWatermark); if err := log.BeginEpoch(epoch);", killAll, history.Lost,
		},
		"skipping duplicate detection": {
			"engine/internal/producers/check.go", "p.find(b); duplicate {", "p.find(b); false {", loseReplies, history.Duplicated,
		},
		"ignoring an abort marker": {
			"engine/read.go", "if !s.HasAborts() {", "if true {", kill, history.AbortedRead,
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := startRun(t, *firstSeed, build(t, "-overlay", bug.overlay(t)))
			for range 2 {
				r.round(chores[0], longestFault, fault{name: "the exposing fault", inflict: bug.exposure})
			}
			if !slices.ContainsFunc(r.verdict(), func(a history.Anomaly) bool { return a.Kind == bug.want }) {
				t.Errorf("the checker reported no %s", bug.want)
			}
		})
	}
}

func TestTheSimulationFindsPlantedBugs(t *testing.T) {
	const replica, machine = "server/internal/replica/", "controller/internal/machine/"
	for name, bug := range map[string]plantedBug{
		"acknowledging before replication": {file: replica + "append.go", sound: "opts.AllAcks && outcome.highWatermark <= w.Result.LastOffset", broken: "false"},
		"not waiting for a joining member": {file: replica + "isr/isr.go", sound: " || l.proposes(f.ID) || l.aboutToJoin(f, now)", broken: ""},
		"not noticing divergence":          {file: replica + "read.go", sound: "epoch < at.LastFetchedEpoch || end < at.Offset", broken: "false"},
		"trusting a restarted member":      {file: machine + "election.go", sound: "len(steady) > 0", broken: "false"},
	} {
		t.Run(name, func(t *testing.T) { bug.simulate(t, "TestSeeds$") })
	}
}

func TestEachScenarioFindsItsPlantedBug(t *testing.T) {
	const server = "server/internal/"
	for scenario, bug := range map[string]plantedBug{
		"damaged-log":        {file: "engine/losses.go", sound: "return l.incomplete", broken: "return false"},
		"long-absence":       {file: "engine/catchup.go", sound: "l.sourceHold != from.Hold.ID", broken: "false"},
		"late-write":         {file: "engine/internal/producers/check.go", sound: " && !p.knowsSequence(b.ProducerEpoch())", broken: ""},
		"late-offset-commit": {file: server + "coordinator/group/connections.go", sound: "if req.Transaction == nil &&", broken: "if req.Transaction != nil ||"},
		"late-end":           {file: server + "coordinator/txn/connections.go", sound: "t.State != coordrecord.Ongoing", broken: "t.State != coordrecord.Empty"},
		"late-markers":       {file: server + "api/marker_order.go", sound: "w.Err = errMarkerInDoubt", broken: ""},
		"recreated-topic":    {file: server + "coordinator/group/recreated.go", sound: "return o.TopicID != origin.ID", broken: "return false"},
	} {
		t.Run(scenario, func(t *testing.T) { bug.simulate(t, "TestScenarios$/"+scenario) })
	}
}

// simulate wants the simulation's tests that match pattern to find the bug.
func (bug plantedBug) simulate(t *testing.T, pattern string) {
	t.Helper()
	output, _ := exec.CommandContext(t.Context(), "go", "test", "-vet=off", "-overlay", bug.overlay(t), "../../server/internal/simulation",
		"-failfast", "-run", pattern, "-seeds", "1000").CombinedOutput()
	if !strings.Contains(string(output), "invariant broken") {
		t.Fatalf("the simulation broke no invariant:\n%s", output)
	}
	t.Logf("%s", output)
}

// overlay returns a file that has the go command build with the bug.
func (bug plantedBug) overlay(t *testing.T) string {
	t.Helper()
	original, err := filepath.Abs(filepath.Join("..", "..", bug.file))
	harness.Check(t, err)
	source, err := os.ReadFile(original)
	harness.Check(t, err)
	if count := strings.Count(string(source), bug.sound); count != 1 {
		t.Fatalf("%s has %q %d times; plant the bug anew", bug.file, bug.sound, count)
	}
	changed, overlay := filepath.Join(t.TempDir(), "changed.go"), filepath.Join(t.TempDir(), "overlay.json")
	harness.Check(t, os.WriteFile(changed, []byte(strings.Replace(string(source), bug.sound, bug.broken, 1)), 0o644))
	listing, err := json.Marshal(struct{ Replace map[string]string }{map[string]string{original: changed}})
	harness.Check(t, err)
	harness.Check(t, os.WriteFile(overlay, listing, 0o644))
	return overlay
}
