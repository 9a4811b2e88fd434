package statelog

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/millrace-broker/millrace/internal/coordrecord"
	"github.com/millrace-broker/millrace/internal/sched"
	"github.com/millrace-broker/millrace/segment/batch"
	"github.com/millrace-broker/millrace/server/internal/metadata"
	"github.com/millrace-broker/millrace/server/internal/replica"
)

// A load that fails is tried again, at intervals that double, and as soon as a damaged log has healed.
const (
	firstLoadRetry = time.Second
	lastLoadRetry  = 5 * time.Minute
)

// parallelLoads bounds the read buffers in use when a broker takes over many partitions.
const parallelLoads = 4

// Settings describe an internal topic and how it is read and written.
type Settings struct {
	Topic string
	// Partitions is the count that the topic will be created with, if it does not exist.
	Partitions int
	// LoadBytes is how much a replay reads at a time.
	LoadBytes            int
	MaxDecompressedBytes int
	Codec                batch.Codec
	// LeaderAckOnly completes appends without waiting for followers.
	LeaderAckOnly bool
	// AwaitReplication makes Replay return only once all that it read is replicated,
	// for a coordinator that acts on what it finds.
	AwaitReplication bool
}

// Options configure a Registry of states of type S.
type Options[S any] struct {
	Settings
	Metadata *metadata.Cache
	Logger   *slog.Logger
	// Load builds a partition's state with log.Replay. Ctx lasts for the epoch.
	// What Load appends is written once it has returned.
	Load func(ctx context.Context, log *Log) (S, error)
	// Unload is called once for each state that Load gave, after its last Entry.Done.
	Unload func(S)
}

// Partitions is the part of a [Registry] that every coordinator offers to the rest of the broker.
type Partitions interface {
	Elected(p *replica.Partition, epoch int32)
	Resigned(index int32)
	PartitionOf(id string) int32
}

// Registry holds the state of each led partition of one topic. It is safe for concurrent use.
type Registry[S any] struct {
	opts      Options[S]
	loadSlots chan struct{}
	running   sync.WaitGroup

	mu     sync.RWMutex       // a leaf; guards the fields below, and each term's state and err
	terms  map[int32]*term[S] // the latest of each partition, ended or not
	closed bool
}

// term is one epoch of leading one partition.
type term[S any] struct {
	log      *Log
	stop     context.CancelFunc
	finished chan struct{}
	state    S
	err      error // why state is not to be used
}

// NewRegistry returns a registry that leads nothing yet.
func NewRegistry[S any](opts Options[S]) *Registry[S] {
	return &Registry[S]{opts: opts, loadSlots: make(chan struct{}, parallelLoads), terms: map[int32]*term[S]{}}
}

// PartitionOf returns the partition that holds a group or a transactional id.
func (r *Registry[S]) PartitionOf(id string) int32 {
	return coordrecord.PartitionFor(id, cmp.Or(r.announcedPartitions(), r.opts.Partitions))
}

// announcedPartitions returns how many partitions the topic has, or 0 if the broker has not heard of it.
func (r *Registry[S]) announcedPartitions() int {
	topic := r.opts.Metadata.Topic(r.opts.Topic)
	if topic == nil || len(topic.Partitions) == 0 {
		return 0
	}
	return int(topic.Partitions[len(topic.Partitions)-1].Index) + 1
}

// For returns the state that holds id, or what its client is told: NOT_COORDINATOR,
// COORDINATOR_LOAD_IN_PROGRESS, or COORDINATOR_NOT_AVAILABLE after a failed load.
func (r *Registry[S]) For(id string) (state S, err error) {
	partitions := r.announcedPartitions()
	if partitions == 0 {
		// A broker can lead a partition before it knows how many there are. A guess could pick one that has never heard of id.
		return state, kerr.NotCoordinator
	}
	index := coordrecord.PartitionFor(id, partitions)
	r.mu.RLock()
	defer r.mu.RUnlock()
	t := r.terms[index]
	if t == nil {
		return state, kerr.NotCoordinator
	}
	return t.state, t.err
}

// Loaded returns the states in use. The error is that of a led partition which has none yet.
func (r *Registry[S]) Loaded() (states []S, err error) {
	r.mu.RLock()
	defer r.mu.RUnlock()
	for _, t := range r.terms {
		if t.err == nil {
			states = append(states, t.state)
		} else if !errors.Is(t.err, kerr.NotCoordinator) {
			err = t.err
		}
	}
	return states, err
}

// Led returns the partitions that are loading or loaded.
func (r *Registry[S]) Led() []int32 {
	r.mu.RLock()
	defer r.mu.RUnlock()
	var led []int32
	for index, t := range r.terms {
		if !errors.Is(t.err, kerr.NotCoordinator) {
			led = append(led, index)
		}
	}
	return led
}

// After runs do on a partition's goroutine once it is loaded and every earlier
// append is done, unless the epoch ends first or its load has failed. The channel
// is closed in any case.
func (r *Registry[S]) After(index int32, do func(S)) <-chan struct{} {
	r.mu.RLock()
	t := r.terms[index]
	expected := t != nil && !errors.Is(t.err, kerr.CoordinatorNotAvailable)
	r.mu.RUnlock()
	over := make(chan struct{})
	entry := Entry{Done: func(int64, error) {
		defer close(over)
		r.mu.RLock()
		state, err := t.state, t.err
		r.mu.RUnlock()
		if err == nil {
			do(state)
		}
	}}
	if !expected || t.log.Append(entry) != nil {
		close(over)
	}
	return over
}

// Elected loads a partition in the background. The state of an earlier epoch
// is dropped even if this broker led that too: another may have led in between.
func (r *Registry[S]) Elected(p *replica.Partition, epoch int32) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.closed {
		return
	}
	previous := r.terms[p.ID().Index]
	previous.endLocked()
	ctx, stop := context.WithCancel(context.Background())
	t := &term[S]{
		log: &Log{
			partition: p, epoch: epoch, tookOver: p.TookOver(),
			settings: r.opts.Settings, loadSlots: r.loadSlots, wake: sched.NewSignal(),
		},
		stop: stop, finished: make(chan struct{}), err: kerr.CoordinatorLoadInProgress,
	}
	r.terms[p.ID().Index] = t
	r.running.Go(func() {
		defer close(t.finished)
		if previous != nil {
			<-previous.finished
		}
		r.run(ctx, t)
	})
}

// Resigned stops serving a partition at once, and unloads it in the background.
func (r *Registry[S]) Resigned(index int32) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.terms[index].endLocked()
}

// Close unloads every partition, and returns when that is done.
func (r *Registry[S]) Close() {
	r.mu.Lock()
	r.closed = true
	for _, t := range r.terms {
		t.endLocked()
	}
	r.mu.Unlock()
	r.running.Wait()
}

func (t *term[S]) endLocked() {
	if t != nil {
		var none S
		t.state, t.err = none, kerr.NotCoordinator
		t.stop()
	}
}

// healedWatcher is raised when a partition's log is rid of its damage.
type healedWatcher sched.Signal

func (w healedWatcher) Changed(change replica.Change) {
	if change&replica.Healed != 0 {
		sched.Signal(w).Raise()
	}
}

func (r *Registry[S]) run(ctx context.Context, t *term[S]) {
	healed := sched.NewSignal()
	var watch replica.Watch
	watch.Start(t.log.partition, healedWatcher(healed))
	defer watch.Stop()
	for pause := firstLoadRetry; ctx.Err() == nil; pause = min(2*pause, lastLoadRetry) {
		state, err := r.opts.Load(ctx, t.log)
		if err == nil {
			watch.Stop()
			r.publish(ctx, t, state, nil)
			t.log.serve(ctx)
			t.log.end()
			r.opts.Unload(state)
			return
		}
		if ctx.Err() == nil && !errors.Is(ClientError(err), kerr.NotCoordinator) {
			r.opts.Logger.Error("cannot load a coordinator's partition", "partition", t.log.partition.ID(), "error", err, "retry", pause)
		}
		r.publish(ctx, t, state, kerr.CoordinatorNotAvailable)
		select {
		case <-healed:
		case <-time.After(pause):
		case <-ctx.Done():
		}
		r.publish(ctx, t, state, kerr.CoordinatorLoadInProgress)
	}
	t.log.end()
}

func (r *Registry[S]) publish(ctx context.Context, t *term[S], state S, err error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if ctx.Err() == nil {
		t.state, t.err = state, err
	}
}
