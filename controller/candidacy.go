package controller

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"github.com/millrace-broker/millrace/controller/internal/driver"
	"github.com/millrace-broker/millrace/controller/internal/machine"
	"github.com/millrace-broker/millrace/internal/kafka"
	"github.com/millrace-broker/millrace/internal/sched"
	"github.com/millrace-broker/millrace/internal/store"
	"github.com/millrace-broker/millrace/internal/store/znode"
)

// electionRetryDelay spaces out attempts while the store fails, and gives other brokers the first
// chance after this one has failed as controller.
const electionRetryDelay = time.Second

// candidacy is the event loop for one session of the store. It watches /controller, stands for
// election when that is missing, and serves a term each time it wins.
type candidacy struct {
	Options
	active *atomic.Bool
	cancel context.CancelFunc
	done   chan struct{}

	calls             chan call
	controllerChanged sched.Signal
	unwatchController func() // Nil until the watch is armed.
}

// call is a request for the event loop, which passes it the current term or nil.
type call func(ctx context.Context, t *term) error

func startCandidacy(options Options, active *atomic.Bool) *candidacy {
	ctx, cancel := context.WithCancel(context.Background())
	c := &candidacy{
		Options: options, active: active, cancel: cancel, done: make(chan struct{}),
		calls: make(chan call), controllerChanged: sched.NewSignal(),
	}
	go c.run(ctx)
	return c
}

func (c *candidacy) run(ctx context.Context) {
	defer close(c.done)
	for ctx.Err() == nil {
		switch err := c.elect(ctx); {
		case ctx.Err() != nil:
		case errors.Is(err, errReplaced) || errors.Is(err, driver.ErrDeposed):
			c.Logger.Info("resigned as controller", "reason", err)
		case errors.Is(err, store.ErrClosed):
			c.refuseCalls(ctx, nil, nil)
		case err != nil:
			c.Logger.Warn("cannot act as controller; will stand for election again", "error", err)
			c.releaseController(ctx)
			c.refuseCalls(ctx, nil, time.After(electionRetryDelay))
		default:
			c.refuseCalls(ctx, c.controllerChanged, nil)
		}
	}
	if c.unwatchController != nil {
		c.unwatchController()
	}
}

// releaseController lets another broker be elected without waiting for this one's next attempt.
func (c *candidacy) releaseController(ctx context.Context) {
	if err := znode.ReleaseController(ctx, c.Store); err != nil {
		c.Logger.Debug("cannot give up /controller yet", "error", err)
	}
}

// refuseCalls answers calls with no term until either channel is ready.
func (c *candidacy) refuseCalls(ctx context.Context, changed sched.Signal, timeout <-chan time.Time) {
	for {
		select {
		case call := <-c.calls:
			_ = call(ctx, nil) // Without a term there is none to end.
		case <-changed:
			return
		case <-timeout:
			return
		case <-ctx.Done():
			return
		}
	}
}

// elect returns nil if another broker is the controller, and otherwise why this one no longer is.
func (c *candidacy) elect(ctx context.Context) (err error) {
	if c.unwatchController == nil {
		if c.unwatchController, err = c.Store.WatchData(ctx, znode.ControllerPath, c.controllerChanged.Raise); err != nil {
			return err
		}
	}
	holder, ours, err := znode.Controller(ctx, c.Store)
	switch {
	case ours: // Left from a term that has ended, and only a new epoch makes a new term safe.
		if err := znode.ReleaseController(ctx, c.Store); err != nil {
			return err
		}
	case errors.Is(err, znode.ErrMalformed):
		c.Logger.Error("no controller can be elected until /controller is deleted", "error", err)
		return nil
	case err != nil:
		return err
	case holder != znode.NoController:
		c.Logger.Debug("another broker is the controller", "id", holder)
		return nil
	}
	won, ok, err := znode.Elect(ctx, c.Store, c.BrokerID)
	if err != nil || !ok {
		return err
	}
	c.Logger.Info("elected controller", "epoch", won.Epoch)
	return c.serve(ctx, won)
}

var errReplaced = errors.New("/controller no longer names this broker")

// checkStillController returns an error unless this broker still holds /controller.
func (c *candidacy) checkStillController(ctx context.Context) error {
	holder, ours, err := znode.Controller(ctx, c.Store)
	if err != nil && !errors.Is(err, znode.ErrMalformed) {
		return err
	}
	if !ours || holder != c.BrokerID {
		return errReplaced
	}
	return nil
}

const (
	rebalanceTask       = "auto-leader-rebalance-task"
	firstRebalanceDelay = 5 * time.Second
	// electionTick is how often elections that wait are told the time.
	electionTick = time.Second
)

// term is what exists while this broker is the controller. Only the event loop touches it.
type term struct {
	machine *machine.Machine
	driver  *driver.Driver
	senders *senders
	// electionsOver is nil unless a caller waits for it to be closed.
	electionsOver chan struct{}
}

// serve is the event loop of a term. It returns why the term has ended.
func (c *candidacy) serve(ctx context.Context, won znode.Term) (err error) {
	c.active.Store(true)
	defer c.active.Store(false)

	t := &term{machine: machine.New(machine.Settings{
		Broker: c.BrokerID, Epoch: won.Epoch, Listener: c.Listener, Protocol: c.Protocol, DeleteTopics: c.DeleteTopics,
		ElectionWait: c.ElectionWait, NewTopicID: kafka.NewTopicID, Log: c.Logger, OnUncleanElection: c.OnUncleanElection,
	})}
	storeChanged, rebalanceDue := sched.NewSignal(), sched.NewSignal()
	t.driver, err = driver.Open(ctx, driver.Options{
		Store: c.Store, Term: won, Machine: t.machine, UncleanAllowed: c.UncleanAllowed, Wake: storeChanged.Raise, Log: c.Logger,
	})
	if err != nil {
		return err
	}
	defer t.driver.Close()
	t.senders = newSenders(c.Connect, c.RequestTimeout, c.Logger)
	defer t.senders.close()
	if c.RebalanceInterval > 0 {
		defer c.Scheduler.Schedule(sched.Task{
			Name: rebalanceTask, Delay: firstRebalanceDelay, Period: c.RebalanceInterval,
			Run: func(context.Context) { rebalanceDue.Raise() },
		})()
	}

	defer t.announceElectionsOver()

	var tick <-chan time.Time
	for err = t.catchUp(ctx); err == nil; {
		if tick == nil && t.machine.Waiting() {
			tick = time.After(electionTick)
		}
		if t.electionsOver != nil && !t.machine.Electing() {
			t.announceElectionsOver()
		}
		select {
		case <-tick:
			tick = nil
			t.machine.Waited(electionTick)
			err = t.persist(ctx)
		case <-ctx.Done():
			err = ctx.Err()
		case <-c.controllerChanged:
			err = c.checkStillController(ctx)
		case <-storeChanged:
			err = t.catchUp(ctx)
		case call := <-c.calls:
			err = call(ctx, t)
		case answer := <-t.senders.answers:
			t.answered(answer)
			err = t.persist(ctx)
		case <-rebalanceDue:
			t.machine.Rebalance(c.ImbalancePercent)
			err = t.persist(ctx)
		}
	}
	return err
}

// awaitElections returns a channel that is closed once the elections that operators have asked for are over, or the term is.
func (t *term) awaitElections() <-chan struct{} {
	if t.electionsOver == nil {
		t.electionsOver = make(chan struct{})
	}
	return t.electionsOver
}

func (t *term) announceElectionsOver() {
	if t.electionsOver != nil {
		close(t.electionsOver)
		t.electionsOver = nil
	}
}

func (t *term) answered(answer machine.Answer) {
	t.machine.Answered(answer)
	if t.senders.endOverflow(answer.Broker) {
		t.machine.Resync(answer.Broker)
	}
}

func (t *term) catchUp(ctx context.Context) error {
	output, err := t.driver.CatchUp(ctx)
	t.senders.dispatch(ctx, output)
	return err
}

func (t *term) persist(ctx context.Context) error {
	output, err := t.driver.Persist(ctx)
	t.senders.dispatch(ctx, output)
	return err
}
