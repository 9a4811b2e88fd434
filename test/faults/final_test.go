//go:build integration && linux

package faults

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"strings"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/millrace-broker/millrace/test/internal/harness"
	"github.com/millrace-broker/millrace/test/internal/history"
)

// partitions lists those that last the whole run.
func (*run) partitions() (all []history.Partition) {
	for _, topic := range []string{ledger, accounts, expiring, compacted, "__consumer_offsets", "__transaction_state"} {
		for index := range int32(partitionCount) {
			all = append(all, history.Partition{Topic: topic, Index: index})
		}
	}
	return all
}

// recordFinalState stops the clients, and adds what consumers and disks then show to the history.
func (r *run) recordFinalState() error {
	r.load.stop()
	r.load.clients.Wait()
	for topic := range topicSettings {
		if err := harness.Await(func() error { return r.readToEnd(topic) }); err != nil {
			return err
		}
	}
	// Followers get time to catch up. What still differs then is for the checker to report.
	var unreadable error
	_ = harness.Await(func() (diverged error) {
		unreadable = nil
		for _, p := range r.partitions() {
			log := r.load.history.Logs[p]
			log.Compacted = log.Compacted || strings.HasPrefix(p.Topic, "__")
			var err error
			log.Replicas, err = r.storedReplicas(p)
			r.load.history.Logs[p] = log
			unreadable, diverged = errors.Join(unreadable, err), errors.Join(diverged, log.Divergence())
		}
		return errors.Join(unreadable, diverged)
	})
	return errors.Join(unreadable, r.closeScratch())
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

// readToEnd records a topic's logs. It fails while a transaction is open.
func (r *run) readToEnd(topic string) error {
	name := topicName(history.Partition{Topic: topic})
	return r.administer(func(ctx context.Context, admin *kadm.Client) error {
		ends, err := admin.ListEndOffsets(ctx, name)
		if err = errors.Join(err, ends.Error()); err != nil || len(ends[name]) != partitionCount {
			return errors.Join(err, fmt.Errorf("the ends of %s are %v", topic, ends))
		}
		consumer, err := kgo.NewClient(r.options(kgo.ConsumeTopics(name), kgo.FetchIsolationLevel(kgo.ReadCommitted()), kgo.KeepControlRecords())...)
		if err != nil {
			return err
		}
		defer consumer.Close()
		logs := map[history.Partition]history.Log{}
		unread := ends[name]
		for len(unread) > 0 {
			fetches := consumer.PollFetches(ctx)
			if err := fetches.Err(); err != nil {
				return fmt.Errorf("reading %s up to %v: %w", topic, unread, err)
			}
			fetches.EachPartition(func(got kgo.FetchTopicPartition) {
				p := history.Partition{Topic: topic, Index: got.Partition}
				log := logs[p]
				log.Start, log.Trimmed, log.Compacted = max(log.Start, got.LogStartOffset), topic == expiring, topic == compacted
				for _, record := range got.Records {
					if !record.Attrs.IsControl() {
						log.Records = append(log.Records, recordOf(record))
					}
					if record.Offset+1 >= unread[p.Index].Offset {
						delete(unread, p.Index)
					}
				}
				logs[p] = log
			})
		}
		r.load.record(func(h *history.History) { maps.Copy(h.Logs, logs) })
		return nil
	})
}
