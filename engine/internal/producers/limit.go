package producers

import (
	"fmt"
	"net/netip"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"
)

const (
	// LongestRetry is how long a producer must have been idle to be forgotten for lack of room.
	// The Java client gives a batch up after two minutes, and librdkafka after five.
	LongestRetry = 15 * time.Minute
	// crowdedExpiryInterval is how often idle producers are sought while there is no room.
	crowdedExpiryInterval = 10 * time.Second
	// copiedPerAdmitted is how many times the limit the logs remember of producers that other
	// leaders let in. With three replicas, a broker follows twice as many partitions as it leads,
	// and each leader lets in up to a quarter more than the limit.
	copiedPerAdmitted = 3
	// leastShare is how many of those a log may remember, however many the others do.
	leastShare = 16
)

// Sender is who sends a batch.
type Sender struct {
	Principal string
	Host      netip.Addr
	ID        string // As the client gives it.
}

// Limit bounds the producers that all tables remember together.
type Limit struct {
	max        int
	logs       func() int // How many logs share the limit.
	expireIdle func()     // Looks for room in the background, as the idle producers may be in any log.

	total  atomic.Int64 // The sum of the tables' counts.
	census Census

	expiry, heldBackWarning, forgettingWarning rate.Sometimes
}

// NewLimit returns a limit of most producers.
func NewLimit(most int, logs func() int, expireIdle func()) *Limit {
	return &Limit{
		max: most, logs: logs, expireIdle: expireIdle,
		expiry:            rate.Sometimes{Interval: crowdedExpiryInterval},
		heldBackWarning:   rate.Sometimes{Interval: time.Minute},
		forgettingWarning: rate.Sometimes{Interval: time.Minute},
	}
}

// Total returns how many producers the tables remember.
func (l *Limit) Total() int64 { return l.total.Load() }

// Admitted returns how many of those are charged to a sender.
func (l *Limit) Admitted() int { return l.census.Len() }

// Reached reports whether there is no room.
func (l *Limit) Reached() bool { return l.Total() >= int64(l.max) }

// Admit makes a producer known to a log that ends at end, unless it is new and its sender has too many.
func (t *Table) Admit(id int64, sender Sender, end int64, now time.Time) error {
	if t.Has(id) {
		return nil
	}
	l, client := t.limit, NewClient(Sender{Principal: sender.Principal, Host: sender.Host}, sender.ID)
	if l.census.Admit(client, l.max) {
		t.SkipTo(end)
		t.Add(id, client, &l.census, now.UnixMilli())
		t.bound()
		return nil
	}
	l.expiry.Do(l.expireIdle)
	l.heldBackWarning.Do(func() {
		t.logger.Warn("holding back a client's new producers; have it reuse them, or raise millrace.max.producers",
			"principal", sender.Principal, "host", sender.Host, "client_id", fmt.Sprintf("%.200s", sender.ID))
	})
	return fmt.Errorf("%w: reuse producers, or raise millrace.max.producers", ErrTooManyProducers)
}

// bound counts the producers, and bounds those that cannot be held back because their batches are
// copied or replayed. Only a log with more than its share of them forgets, so a flood of ids costs other logs nothing.
func (t *Table) bound() {
	l, count := t.limit, t.Len()
	if count == int(t.counted.Load()) {
		return
	}
	total := t.count(count)
	if !l.Reached() {
		return
	}
	l.expiry.Do(l.expireIdle)
	most := copiedPerAdmitted * int64(l.max)
	if total-int64(l.Admitted()) <= most || count < t.nextForgetting {
		return
	}
	if share := max(most/int64(max(l.logs(), 1)), leastShare); int64(count) <= share {
		return
	}
	// A quarter at a time keeps the cost of finding them flat.
	forgotten := t.ForgetCopied(count / 4)
	t.count(count - forgotten)
	t.nextForgetting = count - forgotten + count/8
	if forgotten == 0 {
		return
	}
	l.forgettingWarning.Do(func() {
		t.logger.Warn("forgot the idlest producers of a copied or replayed log, and will hold them back for a while if it leads; "+
			"have clients reuse their producers, or raise millrace.max.producers", "forgotten", forgotten)
	})
}

// Recount follows Expire.
func (t *Table) Recount() {
	t.nextForgetting = 0
	t.count(t.Len())
}

// Uncount takes the table of a closed log out of the total.
func (t *Table) Uncount() { t.count(0) }

// count notes how many producers the table has, and returns the total.
func (t *Table) count(n int) int64 { return t.limit.total.Add(int64(n) - t.counted.Swap(int64(n))) }
