//go:build integration && linux

// Package faults breaks a real cluster under load, and has package history check what its clients saw.
package faults

import (
	"flag"
	"math/rand/v2"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/millrace-broker/millrace/test/internal/harness"
	"github.com/millrace-broker/millrace/test/internal/history"
)

// longestFault lets about half of the faults outlast a session.
const longestFault = 2 * sessionTimeout

var kindPattern = flag.String("kinds", "", "inflict only the kinds of fault whose names match this regular expression")

// chosenKinds returns the faults that -kinds leaves.
func (s setup) chosenKinds(t *testing.T) []fault {
	t.Helper()
	pattern, err := regexp.Compile(*kindPattern)
	harness.Check(t, err)
	kinds := slices.DeleteFunc(slices.Concat(faults, s.storeFaults()), func(f fault) bool {
		return !pattern.MatchString(f.name) || (f.cutsPower || f.freezes) && s.onTmpfs || f.needsSyncs && s.replication
	})
	if len(kinds) == 0 {
		t.Fatalf("no kind of fault matches %q", pattern)
	}
	return kinds
}

// mayOverlap reports whether two faults can strike together. Each record is on two replicas, so one may lose it.
func (s setup) mayOverlap(a, b fault) bool {
	losesRecords := func(f fault) bool { return f.wipes || f.cutsPower && s.replication }
	return !a.alone && !b.alone && (!losesRecords(a) || !losesRecords(b))
}

// run is a cluster under load. The seed decides the faults, though not how the processes interleave.
type run struct {
	*cluster
	topics []string
	load   *workload
	seed   uint64
	random *rand.Rand

	scratchLife int
	inflicted   int
	stall       error
	wounds      []wound // those not yet seen to have healed
	// mayElectByTime is set once a disk has been wiped while another failed. The wiped one may then be awaited in vain.
	mayElectByTime bool
}

// startRun loads the usual topics, and any more.
func startRun(c *cluster, seed uint64, more ...string) *run {
	c.t.Helper()
	r := &run{cluster: c, seed: seed, random: rand.New(rand.NewPCG(seed, 0))}
	r.topics = append([]string{ledger, accounts, expiring, compacted}, more...)
	harness.Eventually(c.t, "the cluster to form", r.health)
	harness.Eventually(c.t, "Kafka 4's protocols to be offered", r.offersFeatures)
	for _, topic := range append([]string{scratch}, r.topics...) {
		harness.Check(c.t, r.createTopic(topic))
	}
	r.load = startWorkload(c, r.topics)
	if c.groups {
		r.startGroups()
	}
	r.awaitRecovery()
	return r
}

// awaitRecovery waits for the checks in turn, then for every client to succeed and every replica to be in sync.
func (r *run) awaitRecovery(checks ...func() error) {
	for _, check := range append(checks, r.health, r.load.progress(), r.health) {
		if r.stall == nil {
			r.stall = harness.Await(check)
		}
	}
}

// round begins a chore, has one fault or two overlap with it for a while, and waits for recovery.
func (r *run) round(during chore, hold time.Duration, chosen ...fault) {
	finish := during.begin(r)
	if slices.ContainsFunc(chosen, func(f fault) bool { return f.wipes }) && slices.ContainsFunc(chosen, func(f fault) bool { return f.failsDisk }) {
		r.mayElectByTime = true
	}
	var ends []func()
	for i, victim := range r.random.Perm(len(r.nodes))[:len(chosen)] {
		f := chosen[i]
		r.t.Logf("%s %s: broker %d, for %v, during %s", time.Now().Format("15:04:05.000"), f.name, victim+1, hold, during.name)
		ends = append(ends, f.inflict(r, r.nodes[victim]))
		r.inflicted++
		time.Sleep(hold / time.Duration(len(chosen)))
	}
	for _, end := range slices.Backward(ends) {
		end()
	}
	r.awaitRecovery(r.health, finish, r.healing)
}

// inflict goes through the kinds of fault in a random order, again and again, until there have been count.
func (r *run) inflict(count int) {
	kinds := r.chosenKinds(r.t)
	var deck []int
	for r.inflicted < count && r.stall == nil {
		for len(deck) < 2 {
			deck = append(deck, r.random.Perm(len(kinds))...)
		}
		chosen := []fault{kinds[deck[0]]}
		if second := kinds[deck[1]]; r.random.IntN(3) > 0 && r.mayOverlap(chosen[0], second) {
			chosen = append(chosen, second)
		}
		deck = deck[len(chosen):]
		hold := upTo(r.random, longestFault).Round(time.Millisecond)
		if chosen[0].scripted {
			hold = 0
		}
		r.round(chores[r.random.IntN(len(chores))], hold, chosen...)
	}
}

// verdict ends the run, and returns its anomalies.
func (r *run) verdict() (bugs []history.Anomaly) {
	if r.stall == nil {
		r.stall = r.recordFinalState()
	}
	r.load.record(func(h *history.History) {
		h.Stall = r.stall
		bugs = history.Check(h)
		r.t.Logf("%d faults, %d writes, %d transactions, %d reads, %d offset calls, %d members, %d share calls: %d anomalies",
			r.inflicted, len(h.Writes), len(h.Transactions), len(h.Reads), len(h.Commits), len(h.Members), len(h.Shares.Calls), len(bugs))
	})
	r.show(bugs)
	for _, n := range r.nodes {
		if strings.Contains(n.Log(), "DATA RACE") {
			r.t.Errorf("broker %d has a data race", n.id)
		}
		if strings.Contains(n.Log(), "elected a leader that was not in sync") && !r.mayElectByTime {
			r.t.Errorf("broker %d has waited out an election", n.id)
		}
	}
	return bugs
}

// show logs the first few anomalies of each kind.
func (r *run) show(anomalies []history.Anomaly) {
	shown := map[history.Kind]int{}
	for _, a := range anomalies {
		shown[a.Kind]++
		if shown[a.Kind] <= 3 {
			r.t.Log(a)
		}
	}
}

func (r *run) requireNoAnomaly() {
	r.t.Helper()
	if bugs := r.verdict(); len(bugs) > 0 {
		r.t.Errorf("%d anomalies", len(bugs))
	}
}

func survive(t *testing.T, seed uint64, count int, s setup) {
	t.Helper()
	s.groups = true
	t.Logf("seed %d, with %+v", seed, s)
	r := startRun(startCluster(t, s), seed)
	r.inflict(count)
	r.requireNoAnomaly()
}

// TestOneFaultOfEachKindLosesNothing also runs without root. The soak does not, and so never lacks its power cuts.
func TestOneFaultOfEachKindLosesNothing(t *testing.T) {
	var s setup
	if err := harness.CanMountLoopDisk(); err != nil {
		s.onTmpfs = true
		t.Run("power cuts and stalls", func(t *testing.T) { t.Skip(err) })
	}
	for name, onQuorum := range map[string]bool{"ZooKeeper": false, "quorum": true} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			own := s
			own.onQuorum = onQuorum
			survive(t, 0, len(own.chosenKinds(t)), own)
		})
	}
}
