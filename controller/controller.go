// Package controller runs a broker's candidacy for controller and, while it is the controller,
// decides who leads each partition and tells the brokers. It uses Kafka 3.9's znodes and requests,
// so it can control Java brokers, and take over from or hand over to a Java controller.
//
// One goroutine handles all events in turn: watches, requests, brokers' answers and the rebalance
// timer. It stores each decision before any broker or caller hears of it, and every write checks
// the controller epoch, so a controller that has been replaced unawares changes nothing. Each live
// broker has a goroutine that sends its requests in order, one at a time, until they are answered.
//
// Everything that must outlive a controller is in the store; a new one starts by reading it. The
// methods of [Controller] are safe for concurrent use.
//
// The package exists for package server to wire in, and is of no use by itself.
package controller

import (
	"context"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/millrace-broker/millrace/internal/kafka"
	"github.com/millrace-broker/millrace/internal/sched"
	"github.com/millrace-broker/millrace/internal/store"
	"github.com/millrace-broker/millrace/internal/store/znode"
)

// Link is a connection to a broker, used by one goroutine.
type Link interface {
	// Request sends req at its own version, dialling if need be, and returns when ctx ends at the
	// latest. Requests share memory, so neither the link nor a handler may modify one.
	Request(ctx context.Context, req kmsg.Request) (kmsg.Response, error)
	Close()
}

// Settings are those of the broker that cannot change while it runs.
type Settings struct {
	Listener       string // The inter-broker listener.
	Protocol       kafka.Protocol
	DeleteTopics   bool
	RequestTimeout time.Duration // For a broker's answer.
	// ElectionWait is for the replicas that are away, when none of those present is trusted.
	ElectionWait time.Duration
	// Every RebalanceInterval, unless it is 0, a broker gets back its preferred partitions if others
	// lead more than ImbalancePercent of them.
	RebalanceInterval time.Duration
	ImbalancePercent  int
}

// Options are what a [Controller] needs from its broker.
type Options struct {
	Settings

	BrokerID  int32
	Store     store.Store
	Connect   func(znode.Broker) Link // Called from several goroutines.
	Scheduler *sched.Scheduler
	Logger    *slog.Logger // Nil discards the log.
	// UncleanAllowed reports whether a topic with these overrides allows unclean elections now.
	UncleanAllowed func(overrides map[string]string) bool
	// OnUncleanElection, unless nil, is called for each leader that is elected from outside the in-sync set.
	OnUncleanElection func()
}

// Controller is one broker's part in controlling the cluster.
type Controller struct {
	options Options
	active  atomic.Bool
	current atomic.Pointer[candidacy] // Nil after Resign.

	// mu is held while a candidacy is started or stopped. The event loop never takes it.
	mu     sync.Mutex
	closed bool
}

// Start stands for election in the background. The broker must have registered.
func Start(options Options) *Controller {
	if options.Logger == nil {
		options.Logger = slog.New(slog.DiscardHandler)
	}
	c := &Controller{options: options}
	c.Rejoin()
	return c
}

// Active reports whether this broker is the controller, as far as it knows.
func (c *Controller) Active() bool { return c.active.Load() }

// Resign stops controlling and standing for election, and returns once nothing more will be
// written or sent. Call it when the store's session has expired.
func (c *Controller) Resign() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.resignLocked()
}

func (c *Controller) resignLocked() {
	if running := c.current.Swap(nil); running != nil {
		running.cancel()
		<-running.done
	}
}

// Rejoin stands for election again after [Controller.Resign]. The broker must have registered anew.
func (c *Controller) Rejoin() {
	c.mu.Lock()
	defer c.mu.Unlock()
	if !c.closed && c.current.Load() == nil {
		c.current.Store(startCandidacy(c.options, &c.active))
	}
}

// Close resigns for good. The other brokers hold an election when the store's session ends.
func (c *Controller) Close() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.closed = true
	c.resignLocked()
}
