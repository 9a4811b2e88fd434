package znode

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strconv"

	"github.com/millrace-broker/millrace/internal/kafka"

	"github.com/millrace-broker/millrace/internal/store"
)

// LogEndsPath exists from an import of replicated partitions until their replicas have been compared.
// It has a child for each of their brokers, which is empty until that reports its logs. Kafka ignores it.
const LogEndsPath = "/millrace_log_ends"

// LogEnd says how far one replica's log goes. Its keys are short, as all of a broker's must fit in one node.
type LogEnd struct {
	Broker int32 `json:"-"`
	// LeaderEpoch is the highest that the log has heard of, and DataEpoch that of its last batch. Either may be -1.
	LeaderEpoch int32 `json:"l"`
	DataEpoch   int32 `json:"d"`
	Offset      int64 `json:"o"`
	// Incomplete means that the log has lost records.
	Incomplete bool `json:"i,omitempty"`
}

// Compare orders logs with the most complete first: the one whose last batch has the
// highest leader epoch, among those the longest, and then one that has lost no records.
func (e LogEnd) Compare(other LogEnd) int {
	switch order := cmp.Or(cmp.Compare(other.DataEpoch, e.DataEpoch), cmp.Compare(other.Offset, e.Offset)); {
	case order != 0 || e.Incomplete == other.Incomplete:
		return order
	case e.Incomplete:
		return 1
	default:
		return -1
	}
}

// logEndsJSON is one broker's report, by topic and partition.
type logEndsJSON struct {
	Version int                         `json:"version"`
	Topics  map[string]map[int32]LogEnd `json:"topics"`
}

func logEndsPath(broker int32) string { return store.Join(LogEndsPath, strconv.Itoa(int(broker))) }

// AskForLogEnds keeps brokers from starting until all with a replica of a replicated partition have reported their logs.
func AskForLogEnds(ctx context.Context, s store.Store, topics []Topic) (brokers []int32, err error) {
	for _, topic := range topics {
		for _, assignment := range topic.Partitions {
			for _, id := range assignment.Replicas {
				if len(assignment.Replicas) > 1 && !slices.Contains(brokers, id) {
					brokers = append(brokers, id)
				}
			}
		}
	}
	slices.Sort(brokers)
	for _, id := range brokers {
		if err := store.EnsurePath(ctx, s, logEndsPath(id)); err != nil {
			return nil, err
		}
	}
	return brokers, nil
}

// ReportLogEnds returns [store.ErrNoNode] if the broker is not asked for them.
func ReportLogEnds(ctx context.Context, s store.Store, broker int32, ends map[kafka.Partition]LogEnd) error {
	report := logEndsJSON{Version: 1, Topics: map[string]map[int32]LogEnd{}}
	for p, end := range ends {
		if report.Topics[p.Topic] == nil {
			report.Topics[p.Topic] = map[int32]LogEnd{}
		}
		report.Topics[p.Topic][p.Index] = end
	}
	_, err := s.Multi(ctx, store.Set(logEndsPath(broker), encodeJSON(report), store.AnyVersion))
	return err
}

// ReadLogEnds returns what has been reported, and the brokers that have yet to report.
func ReadLogEnds(ctx context.Context, s store.Store) (ends map[kafka.Partition][]LogEnd, awaited []int32, err error) {
	entries, err := store.ReadTree(ctx, s, LogEndsPath)
	if err != nil || len(entries) == 0 {
		return nil, nil, err
	}
	ends = map[kafka.Partition][]LogEnd{}
	for _, entry := range entries[1:] {
		_, name := store.Split(entry.Path)
		broker, err := decodeDecimal([]byte(name), 32)
		if err != nil {
			return nil, nil, fmt.Errorf("%s: %w", entry.Path, err)
		}
		if len(entry.Data) == 0 {
			awaited = append(awaited, int32(broker))
			continue
		}
		report, err := decodeJSON[logEndsJSON](entry.Data)
		if err != nil {
			return nil, nil, fmt.Errorf("%s: %w", entry.Path, err)
		}
		for topic, partitions := range report.Topics {
			for index, end := range partitions {
				p := kafka.Partition{Topic: topic, Index: index}
				end.Broker = int32(broker)
				ends[p] = append(ends[p], end)
			}
		}
	}
	slices.Sort(awaited)
	return ends, awaited, nil
}
