//go:build integration

package interop

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/millrace-broker/millrace/test/internal/harness"
)

const (
	stalledTopic = "stalled"
	// largeBytes is too much for the journal, and for half a segment.
	largeBytes = 600 << 10
)

// The partitions of stalledTopic, one for each use.
const (
	forAcksOne int32 = iota
	forSmall
	forLarge
	forTransactions
	stalledPartitions
)

// TestWhatWaitsForAStalledDisk changes the setting in both directions, on one process.
func TestWhatWaitsForAStalledDisk(t *testing.T) {
	t.Parallel()
	disk := harness.MountTmpfs(t, fmt.Sprint("size=", 4*smallDiskBytes))
	s := stalledDisk{t: t, broker: newBrokerOn(t, disk)}
	s.broker.Settings["offsets.commit.timeout.ms"] = fmt.Sprint(harness.Patience.Milliseconds())
	s.broker.Start()
	s.broker.CreateTopic(stalledTopic, stalledPartitions, 1, harness.Settings{"segment.bytes": "1048576"})
	for partition := range stalledPartitions {
		s.mustProduce(partition, kgo.AllISRAcks(), 1) // a log's first write waits for its directory
	}

	s.wantWaiting() // by default
	s.setDurability("replication")
	s.wantNoWaiting()
	s.setDurability("disk")
	s.wantWaiting()
}

type stalledDisk struct {
	t      *testing.T
	broker *harness.Broker
}

func (s stalledDisk) wantWaiting() {
	calls := s.prepareCalls()
	release := s.broker.HoldSyncs()
	var returned sync.Map
	var running sync.WaitGroup
	defer running.Wait()
	defer release()
	for name, call := range calls {
		running.Go(func() {
			err := call()
			returned.Store(name, true)
			if err != nil {
				s.t.Errorf("%s: %v", name, err)
			}
		})
	}
	s.produceWithoutWaiting()
	time.Sleep(time.Second) // the calls' chance to return, as nothing shows that they will not
	for name := range returned.Range {
		s.t.Errorf("%s did not wait for the disk", name)
	}
}

func (s stalledDisk) wantNoWaiting() {
	calls := s.prepareCalls()
	defer s.broker.HoldSyncs()()
	s.produceWithoutWaiting()
	for name, call := range calls {
		if err := call(); err != nil {
			s.t.Errorf("%s, while the disk stalled: %v", name, err)
		}
	}
}

// prepareCalls returns those that promise durability, each with a client of its own that has nothing else left to do.
func (s stalledDisk) prepareCalls() map[string]func() error {
	ctx := s.patientContext()
	produce := func(partition int32, size int) func() error {
		client := s.client()
		_, _, err := client.ProducerID(ctx)
		harness.Check(s.t, err)
		return func() error { return client.ProduceSync(ctx, stalledRecord(partition, size)).FirstErr() }
	}

	admin, offset := kadm.NewClient(s.client()), int64(0)
	commit := func() error {
		offset++
		var offsets kadm.Offsets
		offsets.AddOffset(stalledTopic, forSmall, offset, -1)
		return admin.CommitAllOffsets(ctx, "group", offsets)
	}
	harness.Eventually(s.t, "the group's coordinator", commit)

	transactor := s.client(kgo.TransactionalID("transactor"))
	harness.Check(s.t, transactor.BeginTransaction())
	harness.Check(s.t, transactor.ProduceSync(ctx, stalledRecord(forTransactions, 1)).FirstErr())

	end := s.mustProduce(forAcksOne, kgo.AllISRAcks(), 1) + 1
	consumer := s.client(kgo.ConsumePartitions(map[string]map[int32]kgo.Offset{stalledTopic: {forAcksOne: kgo.NewOffset().At(end)}}))
	return map[string]func() error{
		"a small write with acks=all": produce(forSmall, 1),
		"a large write with acks=all": produce(forLarge, largeBytes),
		"an offset commit":            commit,
		"EndTxn":                      func() error { return transactor.EndTransaction(ctx, kgo.TryCommit) },
		"a consumer":                  func() error { return consumer.PollFetches(ctx).Err() },
	}
}

// produceWithoutWaiting makes small and large writes, which between them roll a segment.
func (s stalledDisk) produceWithoutWaiting() {
	for _, size := range []int{1, largeBytes, largeBytes, 1} {
		s.mustProduce(forAcksOne, kgo.LeaderAck(), size)
	}
	// acks=0 has no reply, so the offsets of other writes show that it has been stored.
	next := s.mustProduce(forAcksOne, kgo.LeaderAck(), 1)
	s.mustProduce(forAcksOne, kgo.NoAck(), 1)
	harness.Eventually(s.t, "a write with acks=0 to be stored", func() error {
		next++
		if s.mustProduce(forAcksOne, kgo.LeaderAck(), 1) == next {
			return errors.New("it has taken no offset")
		}
		return nil
	})
}

func (s stalledDisk) mustProduce(partition int32, acks kgo.Acks, size int) (offset int64) {
	s.t.Helper()
	record := stalledRecord(partition, size)
	client := s.client(kgo.DisableIdempotentWrite(), kgo.RequiredAcks(acks))
	harness.Check(s.t, client.ProduceSync(s.patientContext(), record).FirstErr())
	return record.Offset
}

func stalledRecord(partition int32, size int) *kgo.Record {
	return &kgo.Record{Topic: stalledTopic, Partition: partition, Value: make([]byte, size)}
}

func (s stalledDisk) setDurability(value string) {
	change := []kadm.AlterConfig{{Name: "millrace.durability", Value: &value}}
	answers, err := kadm.NewClient(s.client()).AlterBrokerConfigs(s.patientContext(), change)
	harness.Check(s.t, err)
	harness.Check(s.t, answers[0].Err)
}

func (s stalledDisk) client(options ...kgo.Opt) *kgo.Client {
	return s.broker.Client(append(options,
		kgo.RecordPartitioner(kgo.ManualPartitioner()), kgo.ProducerBatchCompression(kgo.NoCompression()))...)
}

func (s stalledDisk) patientContext() context.Context {
	ctx, cancel := context.WithTimeout(s.t.Context(), harness.Patience)
	s.t.Cleanup(cancel)
	return ctx
}
