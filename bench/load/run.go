package load

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"math"
	"net"
	"slices"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"golang.org/x/sync/errgroup"

	"github.com/millrace-broker/millrace/internal/wire"
)

// Run is a load whose topic and connections are ready.
type Run struct {
	options    Options
	admin      admin
	partitions []partition
	conns      []*conn
	producers  []*producer
	// jobs has one entry for each of conns.
	jobs []func(context.Context) error

	meter   *meter
	began   time.Time
	stopped atomic.Bool
}

// Prepare does all that should not be measured. The caller closes the run.
func Prepare(ctx context.Context, options Options) (*Run, error) {
	if err := options.Check(); err != nil {
		return nil, err
	}
	r := &Run{options: options, meter: newMeter()}
	r.admin = admin{Options: &r.options, clients: map[string]*wire.Client{}}
	if err := r.prepare(ctx); err != nil {
		r.Close()
		return nil, fmt.Errorf("topic %q: %w", options.Topic, err)
	}
	return r, nil
}

func (r *Run) prepare(ctx context.Context) (err error) {
	if r.partitions, err = r.admin.findTopic(ctx); err != nil {
		return err
	}
	if r.options.Mode == Fetch {
		r.partitions = slices.DeleteFunc(r.partitions, func(p partition) bool { return p.start == p.end })
	}
	switch {
	case len(r.partitions) == 0:
		return errors.New("it is empty; produce to it first")
	case r.options.Mode == EndToEnd && r.options.Connections > len(r.partitions):
		return fmt.Errorf("its %d partitions are too few for %d connections to have their own", len(r.partitions), r.options.Connections)
	}
	shares, total := distribute(r.partitions, r.options.Connections)
	bytesEach := int64(math.MaxInt64 / total)
	if r.options.Bytes > 0 {
		bytesEach = max(1, r.options.Bytes/int64(total))
	}
	if r.options.Mode != Fetch {
		return r.addProducers(ctx, shares, bytesEach)
	}
	for _, share := range shares {
		c, err := r.dial(ctx, share[0].leader)
		if err != nil {
			return err
		}
		reader := newConsumer(r, c, share)
		r.jobs = append(r.jobs, func(context.Context) error { return reader.reread(bytesEach * int64(len(share))) })
	}
	return nil
}

// Found returns how many partitions the topic has, or 0 if the run has created it.
func (r *Run) Found() int {
	if r.admin.created {
		return 0
	}
	return len(r.partitions)
}

// distribute returns the partitions of each connection, and how many that is in all.
func distribute(partitions []partition, connections int) (shares [][]partition, total int) {
	total = max(len(partitions), connections)
	for first := range connections {
		var share []partition
		for i := first; i < total; i += connections {
			share = append(share, partitions[i%len(partitions)])
		}
		for _, led := range byLeader(share) {
			shares = append(shares, led)
		}
	}
	return shares, total
}

func (r *Run) addProducers(ctx context.Context, shares [][]partition, bytesEach int64) (err error) {
	records, plainBytes := r.options.Batch()
	if held := int64(max(len(r.partitions), r.options.Connections)) * int64(len(records)); held > maxHeldBytes {
		return fmt.Errorf("the requests would take %d MiB of memory; use smaller batches, or fewer partitions and connections", held>>20)
	}
	for i, share := range shares {
		p := &producer{Run: r, partitions: share, requests: max(1, bytesEach/int64(plainBytes)), phase: float64(i) / float64(len(shares))}
		if err := p.encode(records, plainBytes); err != nil {
			return err
		}
		if r.options.Idempotent {
			if p.producerID, err = r.admin.newProducerID(ctx, share[0].leader); err != nil {
				return fmt.Errorf("getting a producer id: %w", err)
			}
		}
		if p.conn, err = r.dial(ctx, share[0].leader); err != nil {
			return err
		}
		r.producers = append(r.producers, p)
		r.jobs = append(r.jobs, p.run)
		if r.options.Mode == EndToEnd {
			c, err := r.dial(ctx, share[0].leader)
			if err != nil {
				return err
			}
			reader := newConsumer(r, c, share)
			p.sendTimes = new(sendTimes)
			r.jobs = append(r.jobs, func(context.Context) error { return reader.follow(p.sendTimes) })
		}
	}
	return nil
}

func (r *Run) dial(ctx context.Context, address string) (*conn, error) {
	ctx, cancel := context.WithTimeout(ctx, r.options.Patience)
	defer cancel()
	dialled, err := r.options.Dial(ctx, address)
	if err != nil {
		return nil, err
	}
	c := &conn{Conn: dialled, patience: r.options.Patience, replies: bufio.NewReader(dialled)}
	r.conns = append(r.conns, c)
	return c, nil
}

// Measure puts the load on, once. If progress is not nil, it is called every second. When ctx ends, so does the
// sending, and the result covers what was sent.
func (r *Run) Measure(ctx context.Context, progress func(Result)) (Result, error) {
	defer context.AfterFunc(ctx, func() { r.stopped.Store(true) })()
	ctx = context.WithoutCancel(ctx)
	jobs, failed := errgroup.WithContext(ctx)
	context.AfterFunc(failed, func() {
		if !errors.Is(context.Cause(failed), context.Canceled) { // which only says that all have ended
			r.hangUp()
		}
	})
	r.began = time.Now()
	for i, job := range r.jobs {
		jobs.Go(func() error {
			if err := job(failed); err != nil {
				return fmt.Errorf("broker %s: %w", r.conns[i].RemoteAddr(), err)
			}
			return nil
		})
	}
	ended, seconds := make(chan error, 1), time.Tick(time.Second)
	go func() { ended <- jobs.Wait() }()
	for {
		select {
		case <-seconds:
			if progress != nil {
				progress(r.meter.result(r.began))
			}
		case err := <-ended:
			if err == nil && len(r.producers) > 0 {
				err = r.checkEnds(ctx)
			}
			return r.meter.result(r.began), err
		}
	}
}

func (r *Run) over(now time.Time) bool {
	return r.stopped.Load() || r.options.Duration > 0 && now.Sub(r.began) >= r.options.Duration
}

// checkEnds requires that consumers can read all that was sent, which without acks is the only evidence.
func (r *Run) checkEnds(ctx context.Context) error {
	sent := map[int32]int64{}
	for _, p := range r.producers {
		for _, at := range p.partitions {
			sent[at.index] += p.sent * p.share.Records / p.share.Batches
		}
	}
	return r.admin.retry(ctx, func() error {
		ends, err := r.admin.offsets(ctx, r.partitions, latest)
		if err != nil {
			return err
		}
		for _, p := range r.partitions {
			if grown := ends[p.index] - p.end; grown < sent[p.index] {
				return fmt.Errorf("partition %d has %d of the %d records sent: %w", p.index, grown, sent[p.index], kerr.OffsetNotAvailable)
			}
		}
		if r.options.Acks == 0 {
			r.meter.count(Totals{}, time.Time{})
		}
		return nil
	})
}

func (r *Run) hangUp() {
	for _, c := range r.conns {
		_ = c.Close() // maybe for the second time
	}
}

func isClosed(err error) bool { return errors.Is(err, net.ErrClosed) }

// Close ends the connections. The topic stays.
func (r *Run) Close() {
	r.hangUp()
	r.admin.close()
}
