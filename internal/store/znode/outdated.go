package znode

import (
	"context"
	"errors"
	"log/slog"

	"github.com/millrace-broker/millrace/internal/store"
)

// ImportedPath exists from an import of metadata until the first broker starts on it. Kafka ignores it.
const ImportedPath = "/millrace_imported"

const (
	// producerIDMargin covers the ids that were handed out and never written with.
	producerIDMargin = 1_000_000
	// mostUnrecordedIDs is more than brokers hand out in five years at 100,000 a second.
	mostUnrecordedIDs = 1 << 44
)

// UsedProducerIDs finds the highest of the ids in logs. A client can put any id in a
// batch, and so could use them all up. Those that no broker can have reached are passed over.
type UsedProducerIDs struct{ limit, highest, forged int64 }

// NewUsedProducerIDs judges ids by the latest block that is known to have been handed out.
func NewUsedProducerIDs(latest ProducerIDBlock) *UsedProducerIDs {
	return &UsedProducerIDs{limit: min(latest.Last, 1<<62) + mostUnrecordedIDs, highest: -1}
}

// Add takes in an id.
func (u *UsedProducerIDs) Add(id int64) {
	if id > u.limit {
		u.forged = id
	} else {
		u.highest = max(u.highest, id)
	}
}

// Highest returns the highest plausible id, or -1.
func (u *UsedProducerIDs) Highest() int64 { return u.highest }

// ReportForged warns if any id was passed over.
func (u *UsedProducerIDs) ReportForged(log *slog.Logger) {
	if u.forged != 0 {
		log.Warn("passing over producer ids in the logs that no broker has handed out", "example", u.forged)
	}
}

// ReserveProducerIDs puts the next block well above used, and returns its first id.
func ReserveProducerIDs(ctx context.Context, s store.Store, broker int32, used int64) (next int64, err error) {
	first := (used + 1 + producerIDMargin) / producerIDsPerBlock * producerIDsPerBlock
	for {
		block, version, err := ReadProducerIDBlock(ctx, s)
		if err != nil || block.Last >= first {
			return block.Last + 1, err
		}
		block = ProducerIDBlock{Broker: broker, First: first, Last: first + producerIDsPerBlock - 1}
		if _, err := s.Multi(ctx, store.Set(ProducerIDBlockPath, block.Encode(), version)); !errors.Is(err, store.ErrBadVersion) {
			return block.Last + 1, err
		}
	}
}
