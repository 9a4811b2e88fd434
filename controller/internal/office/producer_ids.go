package office

import (
	"context"
	"errors"
	"math"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/millrace-broker/millrace/internal/store"
	"github.com/millrace-broker/millrace/internal/store/znode"
)

const producerIDsPerBlock = 1000

// AllocateProducerIDs hands a broker the next block of producer ids, once that is stored.
func (o *Office) AllocateProducerIDs(ctx context.Context, req *kmsg.AllocateProducerIDsRequest) (*kmsg.AllocateProducerIDsResponse, error) {
	resp := req.ResponseKind().(*kmsg.AllocateProducerIDsResponse)
	if epoch, live := o.Machine.BrokerEpoch(req.BrokerID); !live {
		resp.ErrorCode = kerr.BrokerIDNotRegistered.Code
		return resp, nil
	} else if epoch != req.BrokerEpoch {
		resp.ErrorCode = kerr.StaleBrokerEpoch.Code
		return resp, nil
	}
	for {
		first, refusal, err := o.claimBlock(ctx, req.BrokerID)
		switch {
		case err != nil:
			return nil, err
		case errors.Is(refusal, store.ErrBadVersion):
			// An old broker took a block itself, or our write was applied unseen. Skipping ids is harmless.
			continue
		case refusal != nil:
			o.Log.Error("cannot allocate producer ids", "error", refusal)
			resp.ErrorCode = kerr.UnknownServerError.Code
		default:
			resp.ProducerIDStart, resp.ProducerIDLen = first, producerIDsPerBlock
		}
		return resp, nil
	}
}

func (o *Office) claimBlock(ctx context.Context, broker int32) (first int64, refusal, err error) {
	latest, version, err := znode.ReadProducerIDBlock(ctx, o.Store)
	switch {
	case errors.Is(err, znode.ErrMalformed) || errors.Is(err, store.ErrNoNode):
		return 0, err, nil // Starting again from zero would hand out ids that are in use.
	case err != nil:
		return 0, nil, err
	case latest.Last > math.MaxInt64-producerIDsPerBlock:
		return 0, errors.New("all producer ids have been used"), nil
	}
	block := znode.ProducerIDBlock{Broker: broker, First: latest.Last + 1, Last: latest.Last + producerIDsPerBlock}
	refusals, err := o.write(ctx, []change{{store.Set(znode.ProducerIDBlockPath, block.Encode(), version)}})
	if err != nil {
		return 0, nil, err
	}
	return block.First, refusals[0], nil
}
