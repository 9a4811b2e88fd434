// Package admin checks requests to create, extend and delete topics and to change
// settings, and writes them to the store. The controller notices the change there and does the rest.
package admin

import (
	"context"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/millrace-broker/millrace/internal/assign"
	"github.com/millrace-broker/millrace/internal/config"
	"github.com/millrace-broker/millrace/internal/ratelog"
	"github.com/millrace-broker/millrace/internal/store"
	"github.com/millrace-broker/millrace/internal/store/znode"
	"github.com/millrace-broker/millrace/server/internal/metadata"
	"github.com/millrace-broker/millrace/server/internal/settings"
)

// Options are an Admin's collaborators.
type Options struct {
	// Settings are needed whole, to judge a change to any of them and to describe them.
	Settings *settings.Broker
	Groups   *settings.Groups
	LogLevel *settings.LogLevel
	// Adopt applies an entity's stored settings to this broker, ahead of the notification.
	Adopt    func(context.Context, znode.Entity) error
	Store    store.Store
	Metadata *metadata.Cache
	Logger   *slog.Logger
	// DiskIgnoresCase means that two topics whose names differ only in case would have one directory here.
	DiskIgnoresCase bool
}

// Admin is safe for concurrent use.
type Admin struct {
	opts    Options
	peerLog *ratelog.Logger
	started time.Time
	// clusterStarted is set once no other broker can be on its first start.
	clusterStarted atomic.Bool

	// workers bounds the requests that block on the store. One that waits for
	// the controller to act is not counted.
	workersMu sync.Mutex
	workers   chan struct{}
	// autoCreating holds the names that some request is creating on first use.
	autoCreating sync.Map
	promises     promises
}

// New returns an Admin that runs num.io.threads requests at a time.
func New(opts Options) *Admin {
	return &Admin{opts: opts, peerLog: ratelog.New(opts.Logger), started: time.Now()}
}

func (a *Admin) config() *config.Broker { return a.opts.Settings.Current() }

// slots returns the semaphore of the workers. When num.io.threads changes, requests
// that are under way finish under the old one.
func (a *Admin) slots() chan struct{} {
	a.workersMu.Lock()
	defer a.workersMu.Unlock()
	if count := config.NumIOThreads.Of(a.config()); cap(a.workers) != count {
		a.workers = make(chan struct{}, count)
	}
	return a.workers
}

// work runs do as one of the workers, for request.timeout.ms at most. If no
// worker comes free in time, do runs with a context that has ended.
func (a *Admin) work(ctx context.Context, do func(context.Context)) {
	ctx, cancel := context.WithTimeout(ctx, config.RequestTimeout.Of(a.config()))
	defer cancel()
	slots := a.slots()
	select {
	case slots <- struct{}{}:
		defer func() { <-slots }()
	case <-ctx.Done():
	}
	do(ctx)
}

// AwaitLeaders returns once the controller has announced that many partitions of a topic, each with a leader.
func (a *Admin) AwaitLeaders(ctx context.Context, name string, partitions int) error {
	led := 0
	err := a.opts.Metadata.Await(ctx, func() bool {
		topic := a.opts.Metadata.Topic(name)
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
	for _, live := range a.opts.Metadata.Brokers() {
		broker := assign.Broker{ID: live.ID}
		if live.Rack != nil {
			broker.Rack = *live.Rack
		}
		brokers = append(brokers, broker)
	}
	return brokers
}
