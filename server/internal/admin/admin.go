// Package admin checks requests to create, extend and delete topics, and writes
// them to the store. The controller notices the change there and does the rest.
package admin

import (
	"context"
	"errors"
	"log/slog"
	"sync"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/millrace-broker/millrace/internal/assign"
	"github.com/millrace-broker/millrace/internal/config"
	"github.com/millrace-broker/millrace/internal/store"
	"github.com/millrace-broker/millrace/internal/store/znode"
	"github.com/millrace-broker/millrace/server/internal/errcode"
	"github.com/millrace-broker/millrace/server/internal/metadata"
	"github.com/millrace-broker/millrace/server/internal/ratelog"
)

// Admin is safe for concurrent use.
type Admin struct {
	config   func() *config.Broker
	store    store.Store
	metadata *metadata.Cache
	log      *slog.Logger
	peerLog  *ratelog.Logger

	// workers bounds the requests that block on the store. One that waits for
	// the controller to act holds no place.
	workersMu sync.Mutex
	workers   chan struct{}
	// autoCreating holds the names that some request is creating on first use.
	autoCreating sync.Map
	promises     promises
}

// New returns an Admin that runs num.io.threads requests at a time.
func New(cfg func() *config.Broker, s store.Store, cache *metadata.Cache, log *slog.Logger) *Admin {
	return &Admin{config: cfg, store: s, metadata: cache, log: log, peerLog: ratelog.New(log)}
}

// places returns the workers' places. When num.io.threads changes, requests
// that are under way finish in the old ones.
func (a *Admin) places() chan struct{} {
	a.workersMu.Lock()
	defer a.workersMu.Unlock()
	if count := config.NumIOThreads.Of(a.config()); cap(a.workers) != count {
		a.workers = make(chan struct{}, count)
	}
	return a.workers
}

// work runs do in a worker's place, for request.timeout.ms at most. If no
// place comes free in time, do runs with a context that has ended.
func (a *Admin) work(ctx context.Context, do func(context.Context)) {
	ctx, cancel := context.WithTimeout(ctx, config.RequestTimeout.Of(a.config()))
	defer cancel()
	places := a.places()
	select {
	case places <- struct{}{}:
		defer func() { <-places }()
	case <-ctx.Done():
	}
	do(ctx)
}

// AwaitLeaders returns once the controller has announced that many partitions of a topic, each with a leader.
func (a *Admin) AwaitLeaders(ctx context.Context, name string, partitions int) error {
	led := 0
	err := a.metadata.Await(ctx, func() bool {
		topic := a.metadata.Topic(name)
		for ; led < partitions; led++ {
			if p := topic.Partition(int32(led)); p == nil || p.Leader < 0 {
				return false
			}
		}
		return true
	})
	if err != nil {
		return kerr.RequestTimedOut
	}
	return nil
}

func (a *Admin) liveBrokers() []assign.Broker {
	var brokers []assign.Broker
	for _, live := range a.metadata.Brokers() {
		broker := assign.Broker{ID: live.ID}
		if live.Rack != nil {
			broker.Rack = *live.Rack
		}
		brokers = append(brokers, broker)
	}
	return brokers
}

// quota counts what one request adds against millrace.max.partitions.
type quota struct {
	promises    *promises
	used, limit int
}

func (a *Admin) newQuota() *quota {
	a.promises.recount(a.metadata)
	return &quota{&a.promises, a.promises.count(), config.MaxPartitions.Of(a.config())}
}

// check comes before partitions are placed, and take once nothing else speaks against them.
func (q *quota) check(partitions int) error {
	if q.used+partitions > q.limit {
		return q.refusal(partitions)
	}
	return nil
}

// promise comes just before a topic is stored with added partitions, and checks again against the requests that run beside this one.
func (q *quota) promise(topic string, total, added int) (withdraw func(), err error) {
	if withdraw = q.promises.give(topic, total, added, q.limit); withdraw == nil {
		return nil, q.refusal(added)
	}
	return withdraw, nil
}

func (q *quota) refusal(partitions int) error {
	return errcode.New(kerr.PolicyViolation, "%d more partitions would pass %s, which is %d", partitions, config.MaxPartitions.Key(), q.limit)
}

func (q *quota) take(partitions int) { q.used += partitions }

var translations = []struct {
	cause error
	code  *kerr.Error
}{
	{znode.ErrTopicExists, kerr.TopicAlreadyExists},
	{znode.ErrTopicName, kerr.InvalidTopicException},
	{znode.ErrNoTopic, kerr.UnknownTopicOrPartition},
	{store.ErrTooLarge, kerr.PolicyViolation},
	{store.ErrSessionExpired, kerr.NotController},
	{assign.ErrPartitions, kerr.InvalidPartitions},
	{assign.ErrFactor, kerr.InvalidReplicationFactor},
}

// explain gives an error of the store or of placement its code.
func explain(err error) error {
	for _, t := range translations {
		if errors.Is(err, t.cause) {
			return errcode.New(t.code, "%v", err)
		}
	}
	return err
}

// checkReplicas judges replica lists that a client chose, which must all be factor long.
func checkReplicas(partitions [][]int32, factor int) error {
	for _, replicas := range partitions {
		if err := znode.CheckReplicas(replicas); err != nil {
			return errcode.New(kerr.InvalidReplicaAssignment, "%v", err)
		}
		if len(replicas) != factor {
			return errcode.New(kerr.InvalidReplicaAssignment,
				"every partition needs the same number of replicas, but one has %d and another %d", factor, len(replicas))
		}
	}
	return nil
}
