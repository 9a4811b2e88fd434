//go:build integration

package swap

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/millrace-broker/millrace/test/internal/harness"
)

const (
	partitionCount = 3
	loadPrefix     = "load-"
	inputTopic     = loadPrefix + "input"
	auditGroup     = loadPrefix + "audit"
	pace           = 100 * time.Millisecond
)

// load counts from 0 in each partition of the input. Three copiers, each a group and a transactional id, copy that to a
// topic of their own and abort now and then. An auditing group must find every number once and in order, in all four.
// No client is restarted, and none may see an error that its library does not retry.
type load struct {
	*cluster
	copiers []copier
	// running ends with the first failure, or when the load is finished.
	running context.Context
	stop    context.CancelCauseFunc
	clients sync.WaitGroup
	// stopFeeding returns once all that was fed has been acknowledged.
	stopFeeding func()

	mu      sync.Mutex // guards the fields below
	fed     int        // to each partition
	audited map[stream]int
}

type copier struct{ group, transactionalID, output string }

type stream struct {
	topic     string
	partition int32
}

type coordinatorQuery func(*kadm.Client, context.Context, ...string) kadm.FindCoordinatorResponses

func startLoad(c *cluster) *load {
	l := &load{cluster: c, audited: map[stream]int{}}
	groups, ids := l.coordinatedKeys()
	for _, id := range brokerIDs {
		// The two coordinators differ, so offsets are committed in another broker's transaction.
		l.copiers = append(l.copiers, copier{groups[id], ids[id%brokerCount+1], fmt.Sprint(loadPrefix, "copy-", id)})
	}
	for _, topic := range append(l.topics(), spanningTopic) {
		c.operator.createTopic(topic, partitionCount, brokerCount, harness.Settings{"segment.bytes": "16384"})
		c.awaitReplicas(topic, func(replicas []int32) bool { return len(replicas) == brokerCount })
	}
	l.running, l.stop = context.WithCancelCause(c.t.Context())
	feeding, stopFeeding := context.WithCancel(l.running)
	fed := make(chan struct{})
	l.stopFeeding = func() { stopFeeding(); <-fed }
	feeder := c.application.client(kgo.RecordPartitioner(kgo.ManualPartitioner()))
	l.start("feeding", func() error { defer close(fed); return l.feed(feeding, feeder) })
	for _, job := range l.copiers {
		session := l.newSession(job)
		l.start("copying to "+job.output, func() error { return l.copy(session, job.output) })
	}
	auditor := c.application.client(append(consumerOptions(auditGroup, l.topics()...), kgo.DisableAutoCommit())...)
	l.start("auditing", func() error { return l.audit(auditor) })
	c.t.Cleanup(l.clients.Wait)
	return l
}

func (l *load) start(job string, client func() error) {
	l.clients.Go(func() {
		if err := client(); err != nil {
			l.stop(fmt.Errorf("%s %s: %w", time.Now().Format("15:04:05.000"), job, err))
		}
	})
}

func (l *load) topics() []string {
	topics := []string{inputTopic}
	for _, job := range l.copiers {
		topics = append(topics, job.output)
	}
	return topics
}

func (l *load) coordinatedKeys() (groups, transactionalIDs map[int32]string) {
	l.t.Helper()
	return l.keyForEachBroker((*kadm.Client).FindGroupCoordinators, loadPrefix), l.keyForEachBroker((*kadm.Client).FindTxnCoordinators, loadPrefix)
}

// keyForEachBroker returns a name that each broker coordinates while the first replicas lead.
func (c *cluster) keyForEachBroker(find coordinatorQuery, prefix string) map[int32]string {
	c.t.Helper()
	keys := map[int32]string{}
	c.operator.eventually("every broker to be a coordinator", func(ctx context.Context, client *kgo.Client) error {
		// Consecutive names hash to consecutive partitions.
		found := find(kadm.NewClient(client), ctx, prefix+"a", prefix+"b", prefix+"c")
		clear(keys)
		for key, coordinator := range found {
			keys[coordinator.NodeID] = key
		}
		if !slices.Equal(slices.Sorted(maps.Keys(keys)), brokerIDs) {
			return errors.Join(found.Error(), fmt.Errorf("the coordinators are %v", keys))
		}
		return found.Error()
	})
	return keys
}

// wantEveryBrokerAtWork checks that each broker coordinates a copier's group and another's transactions, and leads a
// partition of each topic.
func (l *load) wantEveryBrokerAtWork() {
	l.t.Helper()
	l.coordinatedKeys()
	l.operator.once("finding the leaders", func(ctx context.Context, admin *kadm.Client) error {
		topics, err := admin.ListTopics(ctx, l.topics()...)
		for _, topic := range l.topics() {
			var leaders []int32
			for _, p := range topics[topic].Partitions {
				leaders = append(leaders, p.Leader)
			}
			if slices.Sort(leaders); !slices.Equal(leaders, brokerIDs) {
				err = errors.Join(err, fmt.Errorf("%s is led by %v", topic, leaders))
			}
		}
		return err
	})
}

func consumerOptions(group string, topics ...string) []kgo.Opt {
	return []kgo.Opt{
		kgo.ConsumerGroup(group), kgo.ConsumeTopics(topics...), kgo.FetchIsolationLevel(kgo.ReadCommitted()),
		kgo.FetchMaxWait(5 * pace), kgo.HeartbeatInterval(5 * pace), kgo.SessionTimeout(harness.Patience),
	}
}

func (l *load) feed(feeding context.Context, client *kgo.Client) error {
	var outcome kgo.FirstErrPromise
	for number := 0; feeding.Err() == nil; number++ {
		for partition := range int32(partitionCount) {
			client.Produce(l.running, &kgo.Record{Topic: inputTopic, Partition: partition, Value: []byte(strconv.Itoa(number))}, outcome.Promise())
		}
		l.mu.Lock()
		l.fed++
		l.mu.Unlock()
		time.Sleep(pace)
	}
	return outcome.Err()
}

func (l *load) newSession(job copier) *kgo.GroupTransactSession {
	l.t.Helper()
	session, err := kgo.NewGroupTransactSession(slices.Concat(l.application.settings(), consumerOptions(job.group, inputTopic), []kgo.Opt{
		kgo.TransactionalID(job.transactionalID), kgo.TransactionTimeout(harness.Patience), kgo.RecordPartitioner(kgo.ManualPartitioner()),
	})...)
	harness.Check(l.t, err)
	l.t.Cleanup(session.Close)
	return session
}

func (l *load) copy(session *kgo.GroupTransactSession, output string) error {
	const abortEvery = 4
	for count := 1; ; count++ {
		fetches := session.PollFetches(l.running)
		if err := errors.Join(fetches.Err(), session.Begin()); err != nil {
			return err
		}
		var copies []*kgo.Record
		for record := range fetches.RecordsAll() {
			copies = append(copies, &kgo.Record{Topic: output, Partition: record.Partition, Value: record.Value})
		}
		if err := session.ProduceSync(l.running, copies...).FirstErr(); err != nil {
			return err
		}
		time.Sleep(2 * pace) // so that a swap mostly finds the transaction open
		if _, err := session.End(l.running, count%abortEvery != 0); err != nil {
			return err
		}
	}
}

func (l *load) audit(client *kgo.Client) error {
	for {
		fetches := client.PollFetches(l.running)
		if err := errors.Join(fetches.Err(), l.count(fetches.Records()), client.CommitUncommittedOffsets(l.running)); err != nil {
			return err
		}
		time.Sleep(pace)
	}
}

func (l *load) count(records []*kgo.Record) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, r := range records {
		s := stream{r.Topic, r.Partition}
		if string(r.Value) != strconv.Itoa(l.audited[s]) {
			return fmt.Errorf("%s-%d has %q at offset %d, where %d is due", r.Topic, r.Partition, r.Value, r.Offset, l.audited[s])
		}
		l.audited[s]++
	}
	return nil
}

func (l *load) streams() (all []stream) {
	for _, topic := range l.topics() {
		for partition := range int32(partitionCount) {
			all = append(all, stream{topic, partition})
		}
	}
	return all
}

func (l *load) fedSoFar() int {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.fed
}

// awaitProgress returns once numbers that were fed after the call have been audited everywhere.
func (l *load) awaitProgress() {
	l.t.Helper()
	l.awaitAudit(l.fedSoFar() + 2)
}

func (l *load) awaitAudit(count int) {
	l.t.Helper()
	harness.Eventually(l.t, "the load to get on", func() error {
		harness.Check(l.t, context.Cause(l.running))
		l.mu.Lock()
		defer l.mu.Unlock()
		for _, s := range l.streams() {
			if l.audited[s] < count {
				return fmt.Errorf("%v has %d numbers of %d", s, l.audited[s], count)
			}
		}
		return nil
	})
}

// finish ends the load, and reads again from the start what has passed through both kinds of broker.
func (l *load) finish() {
	l.t.Helper()
	l.stopFeeding()
	l.awaitAudit(l.fedSoFar())
	l.stop(nil)
	l.clients.Wait()
	l.t.Logf("%d numbers went into each partition", l.fed)
	clear(l.audited)
	for _, s := range l.streams() {
		var records []*kgo.Record
		l.operator.eventually(fmt.Sprint("a read of ", s), func(ctx context.Context, client *kgo.Client) (err error) {
			records, err = readPartition(ctx, client, s.topic, s.partition, committed)
			return err
		})
		harness.Check(l.t, l.count(records))
		if len(records) != l.fed {
			l.t.Errorf("%v ends with %d numbers of %d", s, len(records), l.fed)
		}
	}
}
