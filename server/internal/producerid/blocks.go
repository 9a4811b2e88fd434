package producerid

import (
	"context"
	"errors"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/millrace-broker/millrace/internal/store"
	"github.com/millrace-broker/millrace/internal/store/znode"
)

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
