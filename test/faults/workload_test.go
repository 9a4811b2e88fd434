//go:build integration && linux

package faults

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/millrace-broker/millrace/test/internal/harness"
	"github.com/millrace-broker/millrace/test/internal/history"
)

const (
	// ledger keeps everything, and accounts too but is written in transactions.
	ledger, accounts, expiring, compacted = "ledger", "accounts", "expiring", "compacted"
	// wide has many partitions. bulky has, among its small records, some that are too large for the journal.
	wide, bulky = "wide", "bulky"

	partitionCount     = 3
	widePartitionCount = 48
	keyCount           = 20
	recordInterval     = 15 * time.Millisecond
)

var topicSettings = map[string]harness.Settings{
	ledger:   nil,
	accounts: nil,
	expiring: {"retention.bytes": "65536"},
	compacted: { // its tombstones are gone before a long fault is over
		"cleanup.policy": "compact", "min.cleanable.dirty.ratio": "0.1",
		"segment.bytes": "8192", "delete.retention.ms": "200",
	},
}

func partitionsIn(topic string) (all []history.Partition) {
	count := int32(partitionCount)
	if topic == wide {
		count = widePartitionCount
	}
	for index := range count {
		all = append(all, history.Partition{Topic: topic, Index: index})
	}
	return all
}

// workload is the clients of a run, which record every call.
type workload struct {
	cluster *cluster
	// calls outlives more, so that the last calls can finish.
	calls, more context.Context
	stop        func()
	clients     sync.WaitGroup
	// sharers go on after the other clients, to finish what those have written.
	sharers     sync.WaitGroup
	stopSharers func()

	began      time.Time
	topicNames map[[16]byte]string // by id; set before the groups start

	mu        sync.Mutex // guards the fields below
	history   history.History
	successes map[string]int // by kind of call
	// lastCommits is when a member of the consumer group last committed to each partition of the ledger.
	lastCommits [partitionCount]time.Duration
}

func startWorkload(c *cluster, topics []string) *workload {
	w := &workload{cluster: c, began: time.Now(), stopSharers: func() {}, successes: map[string]int{}}
	w.history.Transactions, w.history.Logs = map[history.TransactionID]history.Outcome{}, map[history.Partition]history.Log{}
	w.calls = c.t.Context()
	w.more, w.stop = context.WithCancel(w.calls)
	c.t.Cleanup(w.clients.Wait)
	c.t.Cleanup(w.sharers.Wait)
	c.t.Logf("%s is time 0", w.began.Format("15:04:05.000"))
	for _, topic := range topics {
		switch topic {
		case accounts:
			w.start("teller-v1", func(job string) error { return w.transact(job, transactionsV1()) })
			w.start("teller-v2", func(job string) error { return w.transact(job) })
		case wide:
			w.start("writes to "+topic, func(job string) error { return w.produce(job, partitionsIn(topic)...) })
		default:
			for _, p := range partitionsIn(topic) {
				w.start("writes to "+p.String(), func(job string) error { return w.produce(job, p) })
			}
		}
	}
	w.start("commits", w.commit)
	w.start("reads", func(job string) error { return w.consume(job, topics) })
	return w
}

// start runs a client, which counts its successes under the name of its job.
func (w *workload) start(job string, client func(job string) error) {
	w.expect(job)
	w.launch(&w.clients, job, func() error { return client(job) })
}

// expect makes a job one of those that must succeed after each fault.
func (w *workload) expect(job string) { w.record(func(*history.History) { w.successes[job] = 0 }) }

func (w *workload) launch(among *sync.WaitGroup, name string, client func() error) {
	among.Go(func() {
		if err := client(); err != nil && w.calls.Err() == nil {
			w.cluster.t.Errorf("%s: %v", name, err)
		}
	})
}

func (w *workload) now() time.Duration { return time.Since(w.began) }

func (w *workload) record(change func(*history.History)) {
	w.mu.Lock()
	defer w.mu.Unlock()
	change(&w.history)
}

func (w *workload) succeeded(job string) { w.record(func(*history.History) { w.successes[job]++ }) }

// progress returns a check that passes once every client has succeeded anew.
func (w *workload) progress() func() error {
	var before map[string]int
	w.record(func(*history.History) { before = maps.Clone(w.successes) })
	return func() (err error) {
		w.record(func(*history.History) {
			for job, count := range w.successes {
				if count == before[job] {
					err = errors.Join(err, fmt.Errorf("%s: no success", job))
				}
			}
		})
		return err
	}
}

func (w *workload) pause(d time.Duration) (goOn bool) { return sleep(w.more, d) }

func sleep(ctx context.Context, d time.Duration) (goOn bool) {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(d):
		return true
	}
}

func (w *workload) newProducer(options ...kgo.Opt) (*kgo.Client, error) {
	return kgo.NewClient(w.cluster.options(append(options,
		kgo.RecordPartitioner(kgo.ManualPartitioner()), kgo.ProducerLinger(0), kgo.ProducerBatchCompression(kgo.NoCompression()),
		kgo.UnknownTopicRetries(-1), kgo.ProduceRequestTimeout(time.Second))...)...)
}

// send records the write before it can be read, and calls done with its outcome.
func (w *workload) send(client *kgo.Client, write history.Write, done func(offset int64, err error)) {
	var index int
	write.Sent = w.now()
	w.record(func(h *history.History) { index, h.Writes = len(h.Writes), append(h.Writes, write) })
	record := &kgo.Record{
		Topic: write.Partition.TopicName(), Partition: write.Partition.Index, Key: []byte(write.Key),
		Value: fmt.Appendf(nil, "%q %-*d", write.Value.Writer, paddedSize(write), write.Value.Number),
	}
	if write.Tombstone {
		record.Value, record.Headers = nil, []kgo.RecordHeader{{Key: "value", Value: record.Value}}
	}
	client.Produce(w.calls, record, func(r *kgo.Record, err error) {
		w.record(func(h *history.History) { h.Writes[index].Acknowledged, h.Writes[index].Offset = err == nil, r.Offset })
		done(r.Offset, err)
	})
}

func paddedSize(write history.Write) int {
	if write.Partition.Topic == bulky && write.Value.Number%16 == 0 {
		return 100 << 10
	}
	return 100
}

// recordOf is the reverse of send. A value that nobody sent stays recognisable as that.
func recordOf(r *kgo.Record) history.Record {
	text := string(r.Value)
	if r.Value == nil && len(r.Headers) > 0 {
		text = string(r.Headers[0].Value)
	}
	var v history.Value
	if _, err := fmt.Sscanf(text, "%q %d", &v.Writer, &v.Number); err != nil {
		v = history.Value{Writer: text}
	}
	return history.Record{Offset: r.Offset, Value: v}
}

// nthKey has most records overwrite a few keys. Two in each turn write a new key, and delete an older one for good.
func nthKey(number int) (key string, tombstone bool) {
	const turnsToLive = 5
	switch turn, place := number/keyCount, number%keyCount; place {
	case 0:
		return fmt.Sprint("turn ", turn), false
	case 1:
		return fmt.Sprint("turn ", turn-turnsToLive), true
	default:
		return fmt.Sprint(place), false
	}
}

func (w *workload) produce(job string, partitions ...history.Partition) error {
	client, err := w.newProducer()
	if err != nil {
		return err
	}
	defer client.Close()
	for number := 0; w.pause(recordInterval); number++ {
		for i, p := range partitions {
			write := history.Write{Partition: p, Value: history.Value{Writer: job, Number: number*len(partitions) + i}}
			write.Key, write.Tombstone = nthKey(number)
			w.send(client, write, func(_ int64, err error) {
				if err == nil {
					w.succeeded(job)
				}
			})
		}
	}
	ctx, cancel := context.WithTimeout(w.calls, harness.Patience)
	defer cancel()
	return client.Flush(ctx)
}

// transact writes transactions over all partitions, and aborts every third. After a failure a new client fences the old.
func (w *workload) transact(job string, options ...kgo.Opt) error {
	options = append(options, kgo.TransactionalID(job), kgo.TransactionTimeout(5*time.Second))
	id := history.TransactionID{Writer: job}
	for w.pause(recordInterval) {
		client, err := w.newProducer(options...)
		if err != nil {
			return err
		}
		for err == nil && w.pause(3*recordInterval) && client.BeginTransaction() == nil {
			id.Number++
			var outcome history.Outcome
			outcome, err = w.runTransaction(client, id)
			w.record(func(h *history.History) { h.Transactions[id] = outcome })
			if outcome == history.Committed {
				w.succeeded(job)
			}
		}
		client.Close()
	}
	return nil
}

func (w *workload) runTransaction(client *kgo.Client, id history.TransactionID) (history.Outcome, error) {
	results := make(chan error, partitionCount)
	for index := range int32(partitionCount) {
		w.send(client, history.Write{
			Partition: history.Partition{Topic: accounts, Index: index}, Transaction: id,
			Value: history.Value{Writer: id.Writer, Number: id.Number*partitionCount + int(index)},
		}, func(_ int64, err error) { results <- err })
	}
	for range partitionCount {
		select {
		case err := <-results:
			if err != nil {
				return history.Aborted, err
			}
		case <-w.calls.Done():
			return history.Aborted, w.calls.Err()
		}
	}
	return w.endTransaction(client, id.Number%3 != 0)
}

func (w *workload) endTransaction(client *kgo.Client, commit kgo.TransactionEndTry) (history.Outcome, error) {
	err := client.EndTransaction(w.calls, commit)
	switch {
	case commit == kgo.TryAbort:
		return history.Aborted, err
	case err != nil:
		return history.Unknown, err
	}
	return history.Committed, nil
}

func (w *workload) recordCommit(call history.Commit) {
	w.record(func(h *history.History) { h.Commits = append(h.Commits, call) })
}

// fetchOffset records the group's offset, if the coordinator gives it.
func (w *workload) fetchOffset(ctx context.Context, admin *kadm.Client, group string, p history.Partition) error {
	fetched, err := admin.FetchOffsets(ctx, group)
	if err = errors.Join(err, fetched.Error()); err != nil {
		return err
	}
	found, exists := fetched.Lookup(p.TopicName(), p.Index)
	if !exists {
		found.At = -1
	}
	w.recordCommit(history.Commit{Partition: p, Offset: found.At, Fetched: true})
	return nil
}

func (w *workload) commitOffset(ctx context.Context, admin *kadm.Client, group string, p history.Partition, offset int64) error {
	var offsets kadm.Offsets
	offsets.AddOffset(p.TopicName(), p.Index, offset, -1)
	err := admin.CommitAllOffsets(ctx, group, offsets)
	w.recordCommit(history.Commit{Partition: p, Offset: offset, Acknowledged: err == nil})
	return err
}

// commit moves a group's offset up and reads it back. It never retries, so that each commit in doubt is recorded.
func (w *workload) commit(job string) error {
	client, err := kadm.NewOptClient(w.cluster.options(kgo.RequestRetries(0))...)
	if err != nil {
		return err
	}
	defer client.Close()
	p := history.Partition{Topic: ledger}
	for offset := int64(0); w.pause(2 * recordInterval); offset++ {
		if w.fetchOffset(w.calls, client, job, p) != nil {
			continue // so that the commit from before a failover is what is read after it
		}
		if w.commitOffset(w.calls, client, job, p, offset) == nil {
			w.succeeded(job)
		}
	}
	return nil
}

func (w *workload) consume(job string, topics []string) error {
	client, err := kgo.NewClient(w.cluster.options(
		kgo.ConsumeTopics(topics...), kgo.ConsumeResetOffset(kgo.NewOffset().AtStart()),
		kgo.FetchIsolationLevel(kgo.ReadCommitted()), kgo.FetchMaxWait(200*time.Millisecond))...)
	if err != nil {
		return err
	}
	defer client.Close()
	next := map[history.Partition]int64{}
	for w.pause(recordInterval) {
		fetches := client.PollFetches(w.more)
		if w.recordReads(fetches, next); fetches.NumRecords() > 0 {
			w.succeeded(job)
		}
	}
	return nil
}

// recordReads keeps in next the offset after the consumer's last record of each partition.
func (w *workload) recordReads(fetches kgo.Fetches, next map[history.Partition]int64) {
	for r := range fetches.RecordsAll() {
		p := history.Partition{Topic: r.Topic, Index: r.Partition}
		w.record(func(h *history.History) {
			h.Reads = append(h.Reads, history.Read{Partition: p, Record: recordOf(r), Previous: next[p] - 1})
		})
		next[p] = r.Offset + 1
	}
}
