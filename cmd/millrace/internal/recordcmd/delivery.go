package recordcmd

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/millrace-broker/millrace/cmd/millrace/internal/cli"
	"github.com/millrace-broker/millrace/cmd/millrace/internal/client"
	"github.com/millrace-broker/millrace/internal/config"
	"github.com/millrace-broker/millrace/internal/kafka"
	"github.com/millrace-broker/millrace/internal/sched"
)

var errInterrupted = errors.New("interrupted")

// deliver sends entries until they end or one fails, and closes c. For input that is typed, Ctrl-C is a normal end.
func (p *producer) deliver(c *client.Client, entries iter.Seq2[entry, error], typed bool) (int64, error) {
	defer c.Close()
	ctx, restoreSignals := cli.Interruptible(p.cmd.Context())
	defer restoreSignals()
	t := &deliveryTracker{changed: sched.NewSignal()}
	go p.send(c, entries, t) // Not waited for: nothing can end a read of standard input.

	var stopped error
	tick := time.NewTicker(100 * time.Millisecond)
	defer tick.Stop()
	for interrupt := ctx.Done(); !t.done(c.Timeout()); {
		select {
		case <-interrupt:
			t.close(0, nil)
			if !typed {
				stopped = errInterrupted
			}
			interrupt = nil
		case <-t.changed:
		case <-tick.C:
		}
	}

	return p.summarize(c, t.result(), stopped)
}

func (p *producer) summarize(c *client.Client, n counts, stopped error) (int64, error) {
	outcome := cli.Count(n.delivered, "record was", "records were") + " delivered"
	if n.failure != nil {
		stopped = p.describeFailure(c, n.failed, n.failure)
		if n.lastDelivered > n.failed {
			outcome += ", some from later in the input"
		}
	}
	if open := n.sent - n.completed; open > 0 {
		late := fmt.Errorf("nothing was acknowledged for %v (--timeout)", c.Timeout())
		stopped = errors.Join(stopped, p.describeRefusals(), late, c.Unreachable(), p.findUnwritable(c))
		outcome += fmt.Sprintf(", and %d more may have been", open)
	}
	if stopped != nil {
		return n.delivered, fmt.Errorf("%w; %s", stopped, outcome)
	}
	return n.delivered, nil
}

func (p *producer) describeFailure(c *client.Client, number int64, err error) error {
	code, coded := errors.AsType[*kerr.Error](err)
	if !coded {
		return fmt.Errorf("%s: %w", p.name(number), c.Explain(err))
	}
	refused := fmt.Sprint("the batch that begins with ", p.name(number))
	if at, ok := errors.AsType[*recordError](err); ok {
		if said := p.refusals.latest()[at.partition]; errors.Is(said, code) {
			return fmt.Errorf("partition %v refused %s: %w", kafka.Partition{Topic: p.topic, Index: at.partition}, refused, said)
		}
	}
	return fmt.Errorf("the broker refused %s: %w", refused, client.Refusal(err, ""))
}

// describeRefusals returns the errors that kgo is retrying, or nil.
func (p *producer) describeRefusals() error {
	latest := p.refusals.latest()
	for index, err := range latest {
		latest[index] = fmt.Errorf("partition %v refuses records: %w", kafka.Partition{Topic: p.topic, Index: index}, err)
	}
	return firstFew(latest)
}

func (p *producer) send(c *client.Client, entries iter.Seq2[entry, error], t *deliveryTracker) {
	defer t.close(0, nil)
	warned := false
	for e, err := range entries {
		if err != nil {
			t.close(e.number, err)
			return
		}
		if !t.begin() {
			return
		}
		if e.notUTF8 && !warned {
			warned = true
			cli.Notef(p.cmd, "warning: %s is not UTF-8; such lines are sent byte for byte", p.name(e.number))
		}
		e.Partition = p.partition
		c.Produce(c.Context(), e.Record, func(r *kgo.Record, err error) {
			if err != nil {
				err = &recordError{err, r.Partition}
			}
			t.complete(e.number, err)
		})
	}
}

// findUnwritable names the likely cause of records that kgo retries without end: a partition that cannot take them.
func (p *producer) findUnwritable(c *client.Client) error {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(p.cmd.Context()), checkInterval)
	defer cancel()
	topic, err := c.Topic(ctx, p.topic)
	if err != nil {
		return nil // the caller reports the time-out
	}
	needed := 0
	if p.acks == -1 {
		needed = topicSetting(ctx, c, p.topic, config.TopicMinInsyncReplicas.Key(), config.MinInsyncReplicas.Default())
	}
	return errors.Join(firstUnwritable(topic, needed), brokersFaults(ctx, c, p.topic))
}

func firstUnwritable(topic kadm.TopicDetail, needed int) error {
	for _, partition := range topic.Partitions.Sorted() {
		switch {
		case partition.Leader < 0:
			return fmt.Errorf("partition %d has no leader", partition.Partition)
		case len(partition.ISR) < min(needed, len(partition.Replicas)):
			return fmt.Errorf("partition %d has %s in sync, and min.insync.replicas is %d",
				partition.Partition, cli.Count(len(partition.ISR), "replica", "replicas"), needed)
		}
	}
	return nil
}

// recordError is the failure of a record, with the partition for which it was meant.
type recordError struct {
	error
	partition int32
}

func (e *recordError) Unwrap() error { return e.error }

// counts say what became of the records that were sent.
type counts struct {
	sent, completed, delivered int64
	lastDelivered              int64 // the number of the last entry that was delivered
	failed                     int64 // the number of the first entry that failed
	failure                    error
}

// deliveryTracker counts records for the goroutines that send them, get their results, and wait for the end.
type deliveryTracker struct {
	changed sched.Signal // raised by close, and by each result after it

	mu sync.Mutex
	counts
	closed       bool      // no more may be sent
	lastProgress time.Time // when a record last completed, or the wait for one began
}

// begin counts a record as sent, or returns false if no more may be.
func (t *deliveryTracker) begin() bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.closed {
		return false
	}
	if t.sent == t.completed {
		t.lastProgress = time.Now()
	}
	t.sent++
	return true
}

// complete records the result of the numbered entry. A failure ends the sending.
func (t *deliveryTracker) complete(number int64, err error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.completed++
	t.lastProgress = time.Now()
	if err == nil {
		t.delivered++
		t.lastDelivered = max(t.lastDelivered, number)
	}
	if err != nil || t.closed {
		t.closeLocked(number, err)
	}
}

// close ends the sending, because of the numbered entry if err is not nil.
func (t *deliveryTracker) close(number int64, err error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.closeLocked(number, err)
}

func (t *deliveryTracker) closeLocked(number int64, err error) {
	t.closed = true
	if err != nil && (t.failure == nil || number < t.failed) {
		t.failed, t.failure = number, err
	}
	t.changed.Raise()
}

// done reports whether every record has completed after close, or none has within the timeout.
func (t *deliveryTracker) done(timeout time.Duration) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.sent == t.completed {
		return t.closed
	}
	return time.Since(t.lastProgress) > timeout
}

// result ends the sending, and returns the counts.
func (t *deliveryTracker) result() counts {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.closed = true
	return t.counts
}
