package driver

import (
	"context"
	"errors"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/millrace-broker/millrace/internal/store"
	"github.com/millrace-broker/millrace/internal/store/znode"
)

// AllocateProducerIDs hands a broker the next block of producer ids, once that is stored.
func (d *Driver) AllocateProducerIDs(ctx context.Context, req *kmsg.AllocateProducerIDsRequest) (*kmsg.AllocateProducerIDsResponse, error) {
	resp := req.ResponseKind().(*kmsg.AllocateProducerIDsResponse)
	if epoch, live := d.Machine.BrokerEpoch(req.BrokerID); !live {
		resp.ErrorCode = kerr.BrokerIDNotRegistered.Code
		return resp, nil
	} else if epoch != req.BrokerEpoch {
		resp.ErrorCode = kerr.StaleBrokerEpoch.Code
		return resp, nil
	}
	for {
		block, refusal, err := d.claimBlock(ctx, req.BrokerID)
		switch {
		case err != nil:
			return nil, err
		case errors.Is(refusal, store.ErrBadVersion):
			// An old broker took a block itself, or our write was applied unseen. Skipping ids is harmless.
			continue
		case refusal != nil:
			d.Log.Error("cannot allocate producer ids", "error", refusal)
			resp.ErrorCode = kerr.UnknownServerError.Code
		default:
			resp.ProducerIDStart, resp.ProducerIDLen = block.First, int32(block.Last-block.First+1)
		}
		return resp, nil
	}
}

func (d *Driver) claimBlock(ctx context.Context, broker int32) (block znode.ProducerIDBlock, refusal, err error) {
	block, claim, err := znode.NextProducerIDBlock(ctx, d.Store, broker)
	switch {
	case errors.Is(err, znode.ErrMalformed) || errors.Is(err, store.ErrNoNode) || errors.Is(err, znode.ErrNoProducerIDs):
		return block, err, nil // Starting again from zero would hand out ids that are in use.
	case err != nil:
		return block, nil, err
	}
	refusals, err := d.write(ctx, []change{{claim}})
	if err != nil {
		return block, nil, err
	}
	return block, refusals[0], nil
}
