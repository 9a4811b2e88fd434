package simulation

import (
	"cmp"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/millrace-broker/millrace/internal/sched"
	"github.com/millrace-broker/millrace/internal/store"
	"github.com/millrace-broker/millrace/internal/store/embedded"
	"github.com/millrace-broker/millrace/internal/store/znode"
	"github.com/millrace-broker/millrace/internal/vfs/memfs"
)

const brokerCount = 4

// world is one run. Only the test's goroutine touches it, but for post.
type world struct {
	t     *testing.T
	rng   *rand.Rand
	began time.Time
	tree  *embedded.Tree
	admin store.Store
	nodes []*machine
	topic *topic // nil where a client judges the brokers by their answers

	// durability is millrace.durability, which is disk for odd seeds.
	durability string
	// producerExpiration is how long logs remember an idle producer. Zero is the default.
	producerExpiration time.Duration
	// segmentBytes is the topic's segment.bytes. Zero is the default.
	segmentBytes int
	// heldUp are the kinds of request that often arrive after their own repeat.
	heldUp []kmsg.Key

	agenda      []*event // by due time
	trouble     int      // the percentage of messages that are lost, and of those that are slow
	records     int      // how many have been produced
	connections uint64   // how many have been opened
	history     strings.Builder

	mu     sync.Mutex // guards posted
	posted []posting
	bell   sched.Signal
}

// event is a step of the simulation.
type event struct {
	name string
	due  time.Time
	at   *process // if set, the event waits while that is paused
	do   func()
}

// posting is what a broker's goroutine leaves for the simulation to act on.
type posting struct {
	name string
	act  func()
}

func newWorld(t *testing.T, seed uint64, brokers int32) *world {
	t.Helper()
	w := &world{t: t, rng: rand.New(rand.NewPCG(seed, 0)), began: time.Now(), tree: embedded.InMemory(), bell: sched.NewSignal()}
	w.durability = []string{"replication", "disk"}[seed%2]
	w.admin = w.tree.Connect()
	w.must(znode.CreateRoots(t.Context(), w.admin))
	for id := range brokers {
		w.nodes = append(w.nodes, &machine{world: w, id: id, disk: memfs.New()})
	}
	return w
}

func (w *world) startBrokers() {
	for _, n := range w.nodes {
		w.after(w.upTo(100*time.Millisecond), nil, fmt.Sprint(n.id, " starts"), n.start)
	}
}

func (w *world) close() {
	for _, n := range w.nodes {
		if n.process != nil {
			n.process.exit()
		}
	}
	w.must(w.tree.Close())
}

func (w *world) must(errs ...error) {
	w.t.Helper()
	if err := errors.Join(errs...); err != nil {
		w.t.Fatal(err)
	}
}

func (w *world) broken(format string, args ...any) {
	w.t.Helper()
	w.t.Fatalf("invariant broken: "+format, args...)
}

func (w *world) note(format string, args ...any) {
	line := fmt.Sprintf("%.6f %s\n", time.Since(w.began).Seconds(), fmt.Sprintf(format, args...))
	w.history.WriteString(line)
	if *showEvents {
		fmt.Fprint(w.t.Output(), line)
	}
}

func (w *world) chance(percent int) bool { return w.rng.IntN(100) < percent }

// upTo is drawn to the nanosecond, so that no two timers fire together.
func (w *world) upTo(limit time.Duration) time.Duration {
	return 1 + time.Duration(w.rng.Int64N(int64(limit)))
}

func (w *world) latency() time.Duration {
	if w.chance(w.trouble) {
		return w.upTo(2 * time.Second)
	}
	return w.upTo(20 * time.Millisecond)
}

// post is safe for any goroutine.
func (w *world) post(name string, act func()) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.posted = append(w.posted, posting{name, act})
	w.bell.Raise()
}

func (w *world) after(delay time.Duration, at *process, name string, do func()) {
	e := &event{name: name, due: time.Now().Add(delay), at: at, do: do}
	i, _ := slices.BinarySearchFunc(w.agenda, e, func(a, b *event) int { return cmp.Or(a.due.Compare(b.due), -1) })
	w.agenda = slices.Insert(w.agenda, i, e)
}

// every repeats do, at intervals of up to limit, for as long as it returns true.
func (w *world) every(limit time.Duration, name string, do func() bool) {
	w.after(w.upTo(limit), nil, name, func() {
		if do() {
			w.every(limit, name, do)
		}
	})
}

// run steps until done, and reports whether that came within limit.
func (w *world) run(limit time.Duration, done func() bool) bool {
	for deadline := time.Now().Add(limit); time.Now().Before(deadline); w.step(deadline) {
		synctest.Wait()
		if w.topic != nil {
			w.topic.check()
		}
		w.collect()
		if done() {
			return true
		}
	}
	return false
}

func (w *world) collect() {
	w.mu.Lock()
	posted := w.posted
	w.posted = nil
	select {
	case <-w.bell:
	default:
	}
	w.mu.Unlock()
	slices.SortStableFunc(posted, func(a, b posting) int { return strings.Compare(a.name, b.name) })
	for _, p := range posted {
		p.act()
	}
}

// step carries out the next event, or lets time pass until one is due or a broker's timer has led to a posting.
func (w *world) step(deadline time.Time) {
	if len(w.agenda) > 0 && w.agenda[0].due.Before(deadline) {
		deadline = w.agenda[0].due
	}
	if wait := time.Until(deadline); wait > 0 {
		timer := time.NewTimer(wait)
		defer timer.Stop()
		select {
		case <-w.bell:
			return
		case <-timer.C:
			synctest.Wait()
		}
	}
	if len(w.agenda) == 0 || w.agenda[0].due.After(time.Now()) {
		return
	}
	e := w.agenda[0]
	w.agenda = w.agenda[1:]
	if e.at != nil && e.at.paused() {
		w.after(time.Until(e.at.pausedUntil)+w.upTo(20*time.Millisecond), e.at, e.name, e.do)
		return
	}
	if e.name != "" {
		w.note("%s", e.name)
	}
	e.do()
}
