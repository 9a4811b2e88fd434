//go:build integration && linux

package faults

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/millrace-broker/millrace/test/internal/harness"
	"github.com/millrace-broker/millrace/test/internal/history"
)

// partitions lists those that last the whole run.
func (r *run) partitions() (all []history.Partition) {
	for _, topic := range append([]string{"__consumer_offsets", "__transaction_state"}, r.topics...) {
		all = append(all, partitionsIn(topic)...)
	}
	if r.groups {
		all = append(all, partitionsIn(shareStates)...)
	}
	return all
}

// recordFinalState stops the clients, and adds what consumers and disks then show to the history.
func (r *run) recordFinalState() error {
	if r.groups {
		if err := harness.Await(r.load.everyPartitionIsRead()); err != nil {
			return err
		}
	}
	r.load.stop()
	r.load.clients.Wait()
	for _, topic := range r.topics {
		if err := r.recordLogs(topic, topicSettings[topic]); err != nil {
			return err
		}
	}
	return errors.Join(r.load.drainShares(), r.recordReplicas(r.partitions()), r.closeScratch())
}

// recordReplicas gives followers time to catch up. What still differs then is for the checker to report.
func (r *run) recordReplicas(partitions []history.Partition) (unreadable error) {
	_ = harness.Await(func() (diverged error) {
		unreadable = nil
		for _, p := range partitions {
			replicas, err := r.storedReplicas(p)
			unreadable = errors.Join(unreadable, err)
			r.load.record(func(h *history.History) {
				log := h.Logs[p]
				log.Replicas = replicas
				log.Trimmed = log.Trimmed || p.Topic == shareStates
				log.Compacted = log.Compacted || strings.HasPrefix(p.Topic, "__") && p.Topic != shareStates
				h.Logs[p] = log
				diverged = errors.Join(diverged, log.Divergence())
			})
		}
		return errors.Join(unreadable, diverged)
	})
	return unreadable
}

func (r *run) storedReplicas(p history.Partition) (replicas map[int32][]history.Batch, err error) {
	replicas = map[int32][]history.Batch{}
	return replicas, r.administer(func(ctx context.Context, admin *kadm.Client) error {
		topics, err := admin.ListTopicsWithInternal(ctx, p.Topic)
		if err = errors.Join(err, topics.Error()); err != nil {
			return err
		}
		for _, id := range topics[p.Topic].Partitions[p.Index].Replicas {
			if replicas[id], err = r.nodes[id-1].storedBatches(p); err != nil {
				return err
			}
		}
		return nil
	})
}

var errOpenTransaction = errors.New("a transaction is open")

// recordLogs gives a topic's transactions time to end. One that is still open then is for the checker to report.
func (r *run) recordLogs(topic string, settings harness.Settings) error {
	err := harness.Await(func() error {
		return r.administer(func(ctx context.Context, admin *kadm.Client) error {
			logs, err := listEnds(ctx, admin, topic)
			if err == nil {
				err = r.readStable(ctx, logs)
			}
			if err != nil {
				return err
			}
			for p, log := range logs {
				log.Trimmed, log.Compacted = settings["retention.bytes"] != "", settings["cleanup.policy"] == "compact"
				r.load.record(func(h *history.History) { h.Logs[p] = *log })
				if log.Stable < log.End {
					err = errOpenTransaction
				}
			}
			return err
		})
	})
	if errors.Is(err, errOpenTransaction) {
		return nil
	}
	return err
}

// listEnds returns a topic's logs, as yet without records.
func listEnds(ctx context.Context, admin *kadm.Client, topic string) (map[history.Partition]*history.Log, error) {
	name := history.Partition{Topic: topic}.TopicName()
	ends, endErr := admin.ListEndOffsets(ctx, name)
	stable, stableErr := admin.ListCommittedOffsets(ctx, name)
	if err := errors.Join(endErr, stableErr, ends.Error(), stable.Error()); err != nil {
		return nil, err
	}
	if count := len(partitionsIn(topic)); len(ends[name]) != count || len(stable[name]) != count {
		return nil, fmt.Errorf("the ends of %s are %v and %v", topic, ends, stable)
	}
	logs := map[history.Partition]*history.Log{}
	for index, end := range ends[name] {
		p := history.Partition{Topic: topic, Index: index}
		logs[p] = &history.Log{Stable: stable[name][index].Offset, End: end.Offset}
	}
	return logs, nil
}

// readStable fills the logs of one topic with what a read_committed consumer gets.
func (r *run) readStable(ctx context.Context, logs map[history.Partition]*history.Log) error {
	consumer, err := kgo.NewClient(r.options(kgo.FetchIsolationLevel(kgo.ReadCommitted()), kgo.KeepControlRecords())...)
	if err != nil {
		return err
	}
	defer consumer.Close()
	unread := map[int32]*history.Log{}
	for p, log := range logs {
		consumer.AddConsumeTopics(p.TopicName())
		if log.Stable > 0 {
			unread[p.Index] = log
		}
	}
	for len(unread) > 0 {
		fetches := consumer.PollFetches(ctx)
		if err := fetches.Err(); err != nil {
			return fmt.Errorf("reading %v: %w", slices.Collect(maps.Keys(logs)), err)
		}
		fetches.EachPartition(func(got kgo.FetchTopicPartition) {
			log := unread[got.Partition]
			if log == nil {
				return
			}
			log.Start = max(log.Start, got.LogStartOffset)
			for _, record := range got.Records {
				if !record.Attrs.IsControl() {
					log.Records = append(log.Records, recordOf(record))
				}
				if record.Offset+1 >= log.Stable {
					delete(unread, got.Partition)
				}
			}
		})
	}
	return nil
}
