package simulation

import (
	"flag"
	"fmt"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/go-cmp/cmp"
)

var (
	firstSeed  = flag.Uint64("seed", 1, "the first seed")
	seedCount  = flag.Uint64("seeds", 100, "how many seeds TestSeeds runs; the other tests run a fraction")
	showEvents = flag.Bool("events", false, "print every event, and the brokers' logs")
)

const (
	timeOfFaults  = 15 * time.Second
	timeToRecover = time.Minute
)

// scenario is a workload with its faults. What it leaves to chance, the seed decides.
type scenario struct {
	brokers int32
	play    func(*world)
}

var replication = scenario{brokerCount, func(w *world) {
	w.createTopic()
	w.suffer(faults)
	w.recover()
}}

func (s scenario) simulate(t *testing.T, seed uint64) (history string) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		w := newWorld(t, seed, s.brokers)
		defer w.close()
		w.startBrokers()
		s.play(w)
		history = w.history.String()
	})
	return history
}

func (s scenario) replay(t *testing.T, seed uint64) {
	t.Helper()
	if first, again := s.simulate(t, seed), s.simulate(t, seed); first != again {
		t.Fatalf("seed %d gave two histories:\n%s", seed, cmp.Diff(first, again))
	}
}

func (w *world) suffer(faults []fault) {
	end := time.Now().Add(timeOfFaults)
	untilEnd := func(do func()) func() bool {
		return func() bool {
			if time.Now().After(end) {
				return false
			}
			do()
			return true
		}
	}
	w.trouble = []int{0, 2, 5, 15}[w.rng.IntN(4)]
	w.every(600*time.Millisecond, "", untilEnd(w.produce))
	w.every(time.Second+w.upTo(3*time.Second), "", untilEnd(func() { w.inflict(faults, w.topic.state.Leader) }))
	w.run(timeOfFaults, func() bool { return false })
	w.trouble = 0
	w.note("the faults end")
}

// recover wants the cluster to come to rest, then to take a write, and to come to rest again.
func (w *world) recover() {
	await := func(problem func() error) {
		if !w.run(timeToRecover, func() bool { return problem() == nil }) {
			w.topic.broken("%v after the faults have ended: %v; the state is %+v", timeToRecover, problem(), w.topic.state)
		}
	}
	w.every(10*time.Second, "", func() bool { w.topic.rescue(); return true })
	atRest := func() error { return w.topic.unrest() }
	await(atRest)
	rested, acks := w.topic, w.topic.acks
	written := func() error {
		if w.topic.acks == acks || w.topic != rested && w.topic.acks == 0 {
			return fmt.Errorf("no write is acknowledged, of %d", w.records)
		}
		return nil
	}
	w.every(time.Second, "", func() bool {
		waiting := written() != nil
		if waiting {
			w.produce()
		}
		return waiting
	})
	await(written)
	await(atRest)
}

func TestSeeds(t *testing.T) {
	var losses, faults, acks uint64
	for seed := *firstSeed; seed < *firstSeed+*seedCount; seed++ {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			history := replication.simulate(t, seed)
			faults += uint64(strings.Count(history, "FAULT"))
			acks += uint64(strings.Count(history, "is acknowledged"))
			losses += uint64(strings.Count(history, "LOST"))
		})
	}
	t.Logf("%d seeds, %d faults, %d acknowledged records; %d tails lost on every replica, in replication mode",
		*seedCount, faults, acks, losses)
	if !t.Failed() && *seedCount >= 100 && acks < *seedCount*5 {
		t.Error("the seeds prove too little")
	}
}

func TestSeedsReplay(t *testing.T) {
	for seed := *firstSeed; seed <= *firstSeed+*seedCount/10; seed++ {
		replication.replay(t, seed)
	}
}
