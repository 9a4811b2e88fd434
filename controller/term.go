package controller

import (
	"context"
	"time"

	"github.com/millrace-broker/millrace/internal/sched"

	"github.com/millrace-broker/millrace/controller/internal/driver"
	"github.com/millrace-broker/millrace/controller/internal/machine"
	"github.com/millrace-broker/millrace/internal/kafka"
	"github.com/millrace-broker/millrace/internal/store/znode"
)

const (
	rebalanceTask       = "auto-leader-rebalance-task"
	firstRebalanceDelay = 5 * time.Second
)

// term is what exists while this broker is the controller. Only the event loop touches it.
type term struct {
	machine *machine.Machine
	driver  *driver.Driver
	senders *senders
}

// serve is the event loop of a term. It returns why the term has ended.
func (c *candidacy) serve(ctx context.Context, won znode.Term) (err error) {
	c.active.Store(true)
	defer c.active.Store(false)

	t := &term{machine: machine.New(machine.Settings{
		Broker: c.BrokerID, Epoch: won.Epoch, Listener: c.Listener, Protocol: c.Protocol, DeleteTopics: c.DeleteTopics,
		NewTopicID: kafka.NewTopicID, Log: c.Logger, OnUncleanElection: c.OnUncleanElection,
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

	for err = t.catchUp(ctx); err == nil; {
		select {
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
