// Package producerid hands out producer ids from blocks that the controller
// has stored before granting them, so that no id is ever given twice. What is
// left of a block at shutdown is never used.
package producerid

import (
	"context"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/millrace-broker/millrace/server/internal/errcode"
)

// patience is how long a client waits for a block before it is told to retry.
const patience = 5 * time.Second

// Source is safe for concurrent use.
type Source struct {
	brokerID    int32
	brokerEpoch func() int64
	controller  kmsg.Requestor

	// block holds the unused ids. Taking it from the channel is a lock that a waiter can give up on.
	block chan block
}

type block struct{ next, end int64 }

// New returns a Source that asks for its first block when it needs one.
func New(brokerID int32, brokerEpoch func() int64, controller kmsg.Requestor) *Source {
	s := &Source{brokerID, brokerEpoch, controller, make(chan block, 1)}
	s.block <- block{}
	return s
}

// Next returns an unused id, or an error that clients retry.
func (s *Source) Next(ctx context.Context) (int64, error) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	var ids block
	select {
	case ids = <-s.block:
		defer func() { s.block <- ids }()
	case <-ctx.Done():
		return -1, unavailable(ctx.Err())
	}
	if ids.next >= ids.end {
		var err error
		if ids, err = s.allocate(ctx); err != nil {
			return -1, unavailable(err)
		}
	}
	ids.next++
	return ids.next - 1, nil
}

func (s *Source) allocate(ctx context.Context) (block, error) {
	req := kmsg.NewPtrAllocateProducerIDsRequest()
	req.BrokerID, req.BrokerEpoch = s.brokerID, s.brokerEpoch()
	resp, err := req.RequestWith(ctx, s.controller)
	if err == nil {
		err = kerr.ErrorForCode(resp.ErrorCode)
	}
	if err == nil && (resp.ProducerIDStart < 0 || resp.ProducerIDLen <= 0) {
		err = kerr.UnknownServerError
	}
	if err != nil {
		return block{}, err
	}
	return block{resp.ProducerIDStart, resp.ProducerIDStart + int64(resp.ProducerIDLen)}, nil
}

func unavailable(cause error) error {
	return errcode.New(kerr.CoordinatorLoadInProgress, "the controller has not granted producer ids: %v", cause)
}
