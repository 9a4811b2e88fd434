package metrics

import (
	"sync"
	"time"

	"github.com/millrace-broker/millrace/internal/kafka"

	"github.com/millrace-broker/millrace/internal/coordrecord"
	"github.com/millrace-broker/millrace/server/internal/coordinator/txn"
	"github.com/millrace-broker/millrace/server/internal/coordinator/txn/ledger"
)

// lateMargin is how far past transaction.max.timeout.ms a transaction counts as hanging, as in Kafka.
const lateMargin = 5 * time.Minute

func (h *handler) writeTransactions(p *page, coordinator *txn.Coordinator, replicas []*hosted, now time.Time) {
	var open, oldestMs int64
	err := coordinator.List(func(_ string, t *ledger.Txn) {
		if t.State == coordrecord.Ongoing || t.Prepared() {
			open++
			oldestMs = max(oldestMs, now.UnixMilli()-t.StartTimeMs)
		}
	})
	// While the coordinator loads, these two have no value.
	if f := p.gauge("millrace_transactions_open", "Unfinished transactions that this broker coordinates."); err == nil {
		f.is(open)
	}
	if f := p.gauge("millrace_transaction_oldest_open_seconds", "The age of the oldest transaction that this broker coordinates."); err == nil {
		f.addSeconds("", float64(oldestMs)/1000)
	}
	h.stalls.write(p, replicas, now, h.MaxTransactionTimeout)
}

func (s *stalls) write(p *page, replicas []*hosted, now time.Time, maxTimeout time.Duration) {
	stalled := s.update(replicas, now)
	f := p.gauge("millrace_last_stable_offset_stalled_seconds",
		"How long scrapes have seen one open transaction hold back the partition's read_committed consumers. Absent if none does.").limited()
	var late int64
	for _, r := range replicas {
		seen, ok := stalled[r.ID]
		if !ok {
			continue
		}
		late += oneIf(now.Sub(seen.since)-lateMargin > maxTimeout)
		if !r.hidden {
			f.addSeconds(r.labels, now.Sub(seen.since).Round(time.Millisecond).Seconds())
		}
	}
	p.gauge("kafka_server_replicamanager_partitionswithlatetransactionscount",
		"Partitions led here that have been stalled for 5 minutes more than transaction.max.timeout.ms.").is(late)
}

// stalls finds the transactions that no coordinator knows of. It goes by the broker's own clock, as a
// record's timestamp is whatever its producer chose.
type stalls struct {
	mu   sync.Mutex // guards last, which is replaced and never changed
	last map[kafka.Partition]stall
}

type stall struct {
	offset int64
	since  time.Time
}

// update returns the led partitions whose last stable offset is below the high watermark.
func (s *stalls) update(replicas []*hosted, now time.Time) map[kafka.Partition]stall {
	s.mu.Lock()
	defer s.mu.Unlock()
	next := map[kafka.Partition]stall{}
	for _, r := range replicas {
		if !r.Leads || r.bounds.LastStable >= r.bounds.HighWatermark {
			continue
		}
		seen, ok := s.last[r.ID]
		if !ok || seen.offset != r.bounds.LastStable || seen.since.After(now) {
			seen = stall{r.bounds.LastStable, now}
		}
		next[r.ID] = seen
	}
	s.last = next
	return next
}
