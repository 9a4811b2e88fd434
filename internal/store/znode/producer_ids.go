package znode

import (
	"context"
	"errors"
	"math"

	"github.com/millrace-broker/millrace/internal/store"
)

// ProducerIDBlock is the range of producer ids that was handed out last, both ends included.
type ProducerIDBlock struct {
	Broker      int32
	First, Last int64
}

type producerIDBlockJSON struct {
	Version int    `json:"version"`
	Broker  int32  `json:"broker"`
	First   int64  `json:"block_start,string"`
	Last    *int64 `json:"block_end,string"`
}

// Encode returns the node's contents.
func (b ProducerIDBlock) Encode() []byte {
	return encodeJSON(producerIDBlockJSON{Version: 1, Broker: b.Broker, First: b.First, Last: &b.Last})
}

func decodeProducerIDBlock(data []byte) (ProducerIDBlock, error) {
	if len(data) == 0 {
		return ProducerIDBlock{Broker: -1, Last: -1}, nil
	}
	contents, err := decodeJSON[producerIDBlockJSON](data)
	if err != nil {
		return ProducerIDBlock{}, err
	}
	if contents.Last == nil || contents.First < 0 || *contents.Last < contents.First {
		return ProducerIDBlock{}, malformed("block_start and block_end are not a range of producer ids")
	}
	return ProducerIDBlock{Broker: contents.Broker, First: contents.First, Last: *contents.Last}, nil
}

// ReadProducerIDBlock returns the latest block and the node's version. Last is -1 if no block has
// been handed out.
func ReadProducerIDBlock(ctx context.Context, s store.Store) (ProducerIDBlock, int32, error) {
	block, stat, err := read(ctx, s, ProducerIDBlockPath, decodeProducerIDBlock)
	return block, stat.Version, err
}

const producerIDsPerBlock = 1000

// ErrNoProducerIDs means that every producer id has been handed out.
var ErrNoProducerIDs = errors.New("all producer ids have been used")

// NextProducerIDBlock returns the block after the latest, and the write that claims it for a broker.
// The write fails with [store.ErrBadVersion] if the block has been taken meanwhile.
func NextProducerIDBlock(ctx context.Context, s store.Store, broker int32) (next ProducerIDBlock, claim store.Op, err error) {
	latest, version, err := ReadProducerIDBlock(ctx, s)
	if err != nil {
		return next, claim, err
	}
	if latest.Last > math.MaxInt64-producerIDsPerBlock {
		return next, claim, ErrNoProducerIDs
	}
	next = ProducerIDBlock{Broker: broker, First: latest.Last + 1, Last: latest.Last + producerIDsPerBlock}
	return next, store.Set(ProducerIDBlockPath, next.Encode(), version), nil
}
