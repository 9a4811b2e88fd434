package engine

import (
	"fmt"
	"net/netip"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"

	"github.com/millrace-broker/millrace/engine/internal/producers"
)

const (
	// longestRetry is how long a producer must have been idle to be forgotten for lack of room.
	// The Java client gives a batch up after two minutes, and librdkafka after five.
	longestRetry = 15 * time.Minute
	// crowdedExpiryInterval is how often idle producers are sought while there is no room.
	crowdedExpiryInterval = 10 * time.Second
	// copiedPerAdmitted is how many times Options.MaxProducers the logs remember of producers that
	// other leaders let in. With three replicas, a broker follows twice as many partitions as it leads.
	copiedPerAdmitted = 2
	// leastProducerShare is how many of those a log may remember, however many the others do.
	leastProducerShare = 16
)

// Client is who sends a batch. At Options.MaxProducers, the clients with most producers get no more.
type Client struct {
	Principal string
	Host      netip.Addr
	ID        string // As the client gives it.
}

func (c Client) hashed() producers.Client {
	return producers.NewClient(Client{Principal: c.Principal, Host: c.Host}, c.ID)
}

// producerLimit is what holds all logs together to Options.MaxProducers.
type producerLimit struct {
	total  atomic.Int64 // The sum of the logs' countedProducers.
	census producers.Census

	expiry, heldBackWarning, forgettingWarning rate.Sometimes
}

func newProducerLimit() *producerLimit {
	return &producerLimit{
		expiry:            rate.Sometimes{Interval: crowdedExpiryInterval},
		heldBackWarning:   rate.Sometimes{Interval: time.Minute},
		forgettingWarning: rate.Sometimes{Interval: time.Minute},
	}
}

func (e *Engine) crowded() bool { return e.producers.total.Load() >= int64(e.opts.MaxProducers) }

// expireProducersSoon looks for room in the background, as the idle producers may be in any log.
func (e *Engine) expireProducersSoon() {
	e.producers.expiry.Do(func() {
		for _, d := range e.dirs {
			d.wake(&d.producerExpirer)
		}
	})
}

// AdmitProducer charges client with a producer that is new to the log, or returns ErrTooManyProducers.
// An append does that itself. Call it before BeginVerification, which remembers the producer too.
func (l *Log) AdmitProducer(id int64, client Client) error {
	l.appendMu.Lock()
	defer l.appendMu.Unlock()
	if err := l.check(); err != nil || l.producers.Has(id) {
		return err
	}
	return l.admitProducer(id, client, time.Now())
}

// admitProducer makes a client's producer known to the log, unless the client has too many. It needs appendMu.
func (l *Log) admitProducer(id int64, client Client, now time.Time) error {
	e, hashed := l.dir.engine, client.hashed()
	if e.producers.census.Admit(hashed, e.opts.MaxProducers) {
		l.producers.SkipTo(l.end)
		l.producers.Add(id, hashed, &e.producers.census, now.UnixMilli())
		l.boundProducers()
		return nil
	}
	e.expireProducersSoon()
	e.producers.heldBackWarning.Do(func() {
		e.opts.Logger.Warn("holding back a client's new producers; have it reuse them, or raise millrace.max.producers",
			"principal", client.Principal, "host", client.Host, "client_id", fmt.Sprintf("%.200s", client.ID))
	})
	return fmt.Errorf("%w: reuse producers, or raise millrace.max.producers", ErrTooManyProducers)
}

// boundProducers counts the log's producers, and bounds those that cannot be held back because
// their batches are copied or replayed. Only a log with more than its share of them forgets,
// so a flood of ids costs other logs nothing. It needs appendMu.
func (l *Log) boundProducers() {
	e, count := l.dir.engine, l.producers.Len()
	if count == int(l.countedProducers.Load()) {
		return
	}
	total := l.countProducers(count)
	if !e.crowded() {
		return
	}
	e.expireProducersSoon()
	limit := copiedPerAdmitted * int64(e.opts.MaxProducers)
	if total-int64(e.producers.census.Len()) <= limit || count < l.nextForgetting {
		return
	}
	e.mu.RLock()
	share := max(limit/int64(max(len(e.current), 1)), leastProducerShare)
	e.mu.RUnlock()
	if int64(count) <= share {
		return
	}
	// A quarter at a time keeps the cost of finding them flat.
	forgotten := l.producers.ForgetCopied(count / 4)
	l.countProducers(count - forgotten)
	l.nextForgetting = count - forgotten + count/8
	if forgotten == 0 {
		return
	}
	e.producers.forgettingWarning.Do(func() {
		e.opts.Logger.Warn("forgot the idlest producers of a copied or replayed log, whose retries could be written twice; "+
			"have clients reuse their producers, or raise millrace.max.producers", "partition", l.partition, "forgotten", forgotten)
	})
}

// countProducers notes how many the log has, and returns how many the engine has.
func (l *Log) countProducers(count int) int64 {
	return l.dir.engine.producers.total.Add(int64(count) - l.countedProducers.Swap(int64(count)))
}
