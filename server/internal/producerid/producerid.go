// Package producerid hands out producer ids from blocks that are stored before
// they are used, so that no id is ever given twice. What is left of a block at
// shutdown is never used.
package producerid

import (
	"context"
	"errors"
	"log/slog"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/millrace-broker/millrace/internal/kafka"
	"github.com/millrace-broker/millrace/internal/store"
	"github.com/millrace-broker/millrace/internal/store/znode"
	"github.com/millrace-broker/millrace/server/internal/errcode"
)

// patience is how long a client waits for a block before it is told to retry.
const patience = 5 * time.Second

// Options say where blocks come from: the controller or, if the protocol is too old for that, the store.
type Options struct {
	BrokerID    int32
	BrokerEpoch func() int64
	Protocol    kafka.Protocol
	Controller  kmsg.Requestor
	Store       store.Store
	Logger      *slog.Logger
}

// Source is safe for concurrent use.
type Source struct {
	opts Options

	// block holds the unused ids. Taking it from the channel is a lock that a waiter can give up on.
	block chan block
}

// New returns a Source that asks for its first block when it needs one.
func New(opts Options) *Source {
	s := &Source{opts, make(chan block, 1)}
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

func unavailable(cause error) error {
	return errcode.New(kerr.CoordinatorLoadInProgress, "no block of producer ids could be had: %v", cause)
}

type block struct{ next, end int64 }

func (s *Source) allocate(ctx context.Context) (block, error) {
	if s.opts.Protocol.ControllerGrantsProducerIDs {
		return s.askController(ctx)
	}
	return s.takeFromStore(ctx)
}

func (s *Source) askController(ctx context.Context) (block, error) {
	req := kmsg.NewPtrAllocateProducerIDsRequest()
	req.BrokerID, req.BrokerEpoch = s.opts.BrokerID, s.opts.BrokerEpoch()
	resp, err := req.RequestWith(ctx, s.opts.Controller)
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

func (s *Source) takeFromStore(ctx context.Context) (block, error) {
	for {
		ids, claim, err := znode.NextProducerIDBlock(ctx, s.opts.Store, s.opts.BrokerID)
		if err == nil {
			_, err = s.opts.Store.Multi(ctx, claim)
		}
		switch {
		case err == nil:
			return block{ids.First, ids.Last + 1}, nil
		case !errors.Is(err, store.ErrBadVersion): // which means that another broker was quicker
			return block{}, err
		}
	}
}
