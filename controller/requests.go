package controller

import (
	"context"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/millrace-broker/millrace/controller/internal/machine"
	"github.com/millrace-broker/millrace/internal/wire"
)

// ControlledShutdown moves leadership off a broker and takes it out of the ISRs, in one batch. It
// returns when the brokers have heard of that, so the caller may stop at once.
func (c *Controller) ControlledShutdown(ctx context.Context, req *kmsg.ControlledShutdownRequest) *kmsg.ControlledShutdownResponse {
	resp, refused := askAndDeliver(ctx, c, decide((*machine.Machine).ControlledShutdown, req))
	if refused != nil {
		resp = &kmsg.ControlledShutdownResponse{Version: req.Version, ErrorCode: refused.Code}
	}
	return resp
}

// AlterPartition stores the ISR changes that a leader proposes.
func (c *Controller) AlterPartition(ctx context.Context, req *kmsg.AlterPartitionRequest) *kmsg.AlterPartitionResponse {
	resp, refused := ask(ctx, c, decide((*machine.Machine).AlterPartition, req))
	if refused != nil {
		resp = &kmsg.AlterPartitionResponse{Version: req.Version, ErrorCode: refused.Code}
	}
	return resp
}

// AllocateProducerIDs hands a broker a block of producer ids that nobody has had before.
func (c *Controller) AllocateProducerIDs(ctx context.Context, req *kmsg.AllocateProducerIDsRequest) *kmsg.AllocateProducerIDsResponse {
	resp, refused := ask(ctx, c, func(ctx context.Context, t *term) (*kmsg.AllocateProducerIDsResponse, error) {
		return t.driver.AllocateProducerIDs(ctx, req)
	})
	if refused != nil {
		resp = &kmsg.AllocateProducerIDsResponse{Version: req.Version, ErrorCode: refused.Code}
	}
	return resp
}

// ElectLeaders holds preferred or unclean elections. It returns when the brokers have heard of the
// new leaders, so that the caller's next Metadata request shows them.
func (c *Controller) ElectLeaders(ctx context.Context, req *kmsg.ElectLeadersRequest) *kmsg.ElectLeadersResponse {
	type elections struct {
		reply func() *kmsg.ElectLeadersResponse
		over  <-chan struct{} // An unclean one first asks the replicas about their logs.
	}
	begun, refused := ask(ctx, c, func(ctx context.Context, t *term) (elections, error) {
		reply := t.machine.ElectLeaders(req)
		return elections{reply: reply, over: t.awaitElections()}, t.persist(ctx)
	})
	if refused != nil {
		return wire.RefuseElections(req, refused.Code)
	}
	select {
	case <-begun.over:
	case <-ctx.Done():
		return wire.RefuseElections(req, kerr.RequestTimedOut.Code)
	}
	resp, refused := askAndDeliver(ctx, c, func(context.Context, *term) (*kmsg.ElectLeadersResponse, error) {
		return begun.reply(), nil
	})
	if refused != nil {
		resp = wire.RefuseElections(req, refused.Code)
	}
	return resp
}

// AlterPartitionReassignments starts, redirects and cancels reassignments.
func (c *Controller) AlterPartitionReassignments(
	ctx context.Context, req *kmsg.AlterPartitionAssignmentsRequest,
) *kmsg.AlterPartitionAssignmentsResponse {
	resp, refused := ask(ctx, c, decide((*machine.Machine).AlterReassignments, req))
	if refused != nil {
		resp = &kmsg.AlterPartitionAssignmentsResponse{Version: req.Version, ErrorCode: refused.Code}
	}
	return resp
}

// ListPartitionReassignments returns the reassignments under way.
func (c *Controller) ListPartitionReassignments(
	ctx context.Context, req *kmsg.ListPartitionReassignmentsRequest,
) *kmsg.ListPartitionReassignmentsResponse {
	resp, refused := ask(ctx, c, func(_ context.Context, t *term) (*kmsg.ListPartitionReassignmentsResponse, error) {
		return t.machine.ListReassignments(req), nil
	})
	if refused != nil {
		resp = &kmsg.ListPartitionReassignmentsResponse{Version: req.Version, ErrorCode: refused.Code}
	}
	return resp
}

// DefaultsChanged has the controller look again at partitions without a leader. Call it when the
// broker's unclean.leader.election.enable has changed. It does nothing on another broker.
func (c *Controller) DefaultsChanged(ctx context.Context) {
	_, _ = ask(ctx, c, func(ctx context.Context, t *term) (struct{}, error) {
		t.machine.DefaultsChanged()
		return struct{}{}, t.persist(ctx)
	})
}

// question is answered on the event loop. An error ends the term.
type question[Resp any] func(context.Context, *term) (Resp, error)

// decide puts a request to the machine, and takes the reply once the decision is stored.
func decide[Req, Resp any](method func(*machine.Machine, Req) func() Resp, req Req) question[Resp] {
	return func(ctx context.Context, t *term) (resp Resp, err error) {
		reply := method(t.machine, req)
		if err := t.persist(ctx); err != nil {
			return resp, err
		}
		return reply(), nil
	}
}

// ask waits for its turn on the event loop and for the answer. If ctx ends first, the request may
// take effect all the same.
func ask[Resp any](ctx context.Context, c *Controller, q question[Resp]) (resp Resp, refused *kerr.Error) {
	running := c.current.Load()
	if running == nil {
		return resp, kerr.NotController
	}
	answer := make(chan Resp, 1) // Closed empty if there is no term, or the term ends.
	handle := func(ctx context.Context, t *term) error {
		defer close(answer)
		if t == nil {
			return nil
		}
		// The request may be about a broker or topic that the watches have only just reported.
		if err := t.catchUp(ctx); err != nil {
			return err
		}
		resp, err := q(ctx, t)
		if err == nil {
			answer <- resp
		}
		return err
	}
	select {
	case running.calls <- handle:
	case <-running.done:
		return resp, kerr.NotController
	case <-ctx.Done():
		return resp, kerr.RequestTimedOut
	}
	select {
	case resp, ok := <-answer:
		if !ok {
			return resp, kerr.NotController
		}
		return resp, nil
	case <-ctx.Done():
		return resp, kerr.RequestTimedOut
	}
}

// maxDeliveryWait keeps a broker that hangs from holding up a reply for long.
const maxDeliveryWait = 2 * time.Second

// askAndDeliver is ask, followed by a wait for the brokers to answer the resulting requests.
func askAndDeliver[Resp any](ctx context.Context, c *Controller, q question[Resp]) (Resp, *kerr.Error) {
	var awaitDelivery func(context.Context)
	var probing bool
	resp, refused := ask(ctx, c, func(ctx context.Context, t *term) (Resp, error) {
		resp, err := q(ctx, t)
		awaitDelivery, probing = t.senders.delivery(), t.machine.Probing()
		return resp, err
	})
	if refused != nil {
		return resp, refused
	}
	ctx, cancel := context.WithTimeout(ctx, maxDeliveryWait)
	defer cancel()
	awaitDelivery(ctx)
	if !probing {
		return resp, nil
	}
	// The answers have let further requests out, to leaders that are alone in sync.
	awaitRest, ended := ask(ctx, c, func(_ context.Context, t *term) (func(context.Context), error) {
		return t.senders.delivery(), nil
	})
	if ended == nil {
		awaitRest(ctx)
	}
	return resp, nil
}
