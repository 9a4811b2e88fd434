//go:build integration

package cluster

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/millrace-broker/millrace/test/internal/harness"
)

const (
	pipelineInput, pipelineOutput, pipelineGroup = "input", "output", "pipeline"
	pipelinePartitions                           = 6
	// pipelineWorkerVariable turns the test binary into a worker. It holds a transactional id and the seed brokers.
	pipelineWorkerVariable = "MILLRACE_PIPELINE_WORKER"
)

func init() {
	if fields := strings.Fields(os.Getenv(pipelineWorkerVariable)); len(fields) > 0 {
		fmt.Fprintln(os.Stderr, runPipelineWorker(context.Background(), fields[0], fields[1:]))
		os.Exit(1)
	}
}

// runPipelineWorker copies the input to the output until something fails.
func runPipelineWorker(ctx context.Context, id string, seeds []string) error {
	session, err := kgo.NewGroupTransactSession(
		kgo.SeedBrokers(seeds...), kgo.TransactionalID(id), kgo.TransactionTimeout(10*time.Second),
		kgo.ConsumerGroup(pipelineGroup), kgo.ConsumeTopics(pipelineInput), kgo.FetchIsolationLevel(kgo.ReadCommitted()),
		kgo.SessionTimeout(2*time.Second), kgo.HeartbeatInterval(200*time.Millisecond), kgo.RebalanceTimeout(5*time.Second),
		kgo.FetchMaxWait(200*time.Millisecond), kgo.MetadataMinAge(50*time.Millisecond),
		kgo.RetryBackoffFn(func(int) time.Duration { return 200 * time.Millisecond }),
	)
	if err != nil {
		return err
	}
	// This aborts what an earlier life left open, whose offsets would hold up the group.
	if _, _, err := session.Client().ProducerID(ctx); err != nil {
		return err
	}
	for {
		var copies []*kgo.Record
		for record := range session.PollRecords(ctx, 200).RecordsAll() {
			copies = append(copies, &kgo.Record{Topic: pipelineOutput, Key: record.Value, Value: record.Value})
		}
		if err := session.Begin(); err != nil {
			return err
		}
		failure := session.ProduceSync(ctx, copies...).FirstErr()
		time.Sleep(20 * time.Millisecond) // so that most kills find a transaction open
		if _, err := session.End(ctx, failure == nil); err != nil {
			return errors.Join(failure, err)
		}
	}
}

type pipeline struct {
	t       *testing.T
	brokers []*harness.Broker
	workers map[string]*harness.Process
	reader  *kgo.Client
	// delivered counts how often each value has come out.
	delivered map[string]int
}

// supervise starts the workers that are not running.
func (p *pipeline) supervise() {
	for id, worker := range p.workers {
		if worker == nil || !worker.Running() {
			setting := pipelineWorkerVariable + "=" + id + " " + strings.Join(harness.Addrs(p.brokers), " ")
			p.workers[id] = harness.StartProcess(p.t, "env", setting, os.Args[0])
		}
	}
}

// readUntil keeps the workers running and counts their output.
func (p *pipeline) readUntil(what string, done func() bool) {
	p.t.Helper()
	harness.Eventually(p.t, what, func() error {
		p.supervise()
		ctx, cancel := context.WithTimeout(p.t.Context(), 100*time.Millisecond)
		defer cancel()
		for record := range p.reader.PollFetches(ctx).RecordsAll() {
			if p.delivered[string(record.Value)]++; p.delivered[string(record.Value)] > 1 {
				p.t.Fatalf("%q came out twice, now at offset %d of partition %d", record.Value, record.Offset, record.Partition)
			}
		}
		if !done() {
			return fmt.Errorf("%d records have come out", len(p.delivered))
		}
		return nil
	})
}

// feed writes the numbers from 0 at a steady pace. The function that it returns stops that, and says how many there were.
func (p *pipeline) feed() (stop func() int) {
	client := harness.NewClient(p.t, harness.Addrs(p.brokers), retryEOF)
	ctx, cancel := context.WithCancel(p.t.Context())
	var feeding sync.WaitGroup
	var outcome kgo.FirstErrPromise
	count := 0
	feeding.Go(func() {
		for ; ctx.Err() == nil; count++ {
			number := []byte(strconv.Itoa(count))
			client.Produce(p.t.Context(), &kgo.Record{Topic: pipelineInput, Key: number, Value: number}, outcome.Promise())
			time.Sleep(2 * time.Millisecond)
		}
	})
	return func() int {
		cancel()
		feeding.Wait()
		harness.Check(p.t, outcome.Err())
		return count
	}
}

// keepsPace returns once a record has come out that went in after the call.
func (p *pipeline) keepsPace(label string) {
	p.t.Helper()
	p.readUntil("records to flow "+label, p.probe(pipelineInput, label))
}

// probe writes a record to every partition of a topic, and returns whether they have all come out.
func (p *pipeline) probe(topic, label string) (arrived func() bool) {
	p.t.Helper()
	client := harness.NewClient(p.t, harness.Addrs(p.brokers), retryEOF, kgo.RecordPartitioner(kgo.ManualPartitioner()))
	defer client.Close()
	var records []*kgo.Record
	for partition := range int32(pipelinePartitions) {
		records = append(records, &kgo.Record{Topic: topic, Partition: partition, Value: fmt.Append(nil, label, partition)})
	}
	harness.Check(p.t, client.ProduceSync(p.t.Context(), records...).FirstErr())
	return func() bool {
		for _, record := range records {
			if p.delivered[string(record.Value)] == 0 {
				return false
			}
		}
		return true
	}
}

// coordinatorQuery is kadm's FindGroupCoordinators or FindTxnCoordinators.
type coordinatorQuery func(*kadm.Client, context.Context, ...string) kadm.FindCoordinatorResponses

// liveCoordinator returns the coordinator of key, among brokers whose ids count from 1.
func liveCoordinator(t *testing.T, brokers []*harness.Broker, find coordinatorQuery, key string) (found *harness.Broker) {
	t.Helper()
	harness.Eventually(t, "the coordinator of "+key, func() error {
		client := harness.NewClient(t, harness.Addrs(brokers))
		defer client.Close()
		answer, ok := find(kadm.NewClient(client), t.Context(), key)[key]
		if !ok || answer.Err != nil {
			return fmt.Errorf("the answer is %+v", answer)
		}
		if found = brokers[answer.NodeID-1]; !found.Running() {
			return fmt.Errorf("broker %d is down", answer.NodeID)
		}
		return nil
	})
	return found
}

func awaitEveryReplicaInSync(t *testing.T, broker *harness.Broker) {
	t.Helper()
	harness.Eventually(t, "every replica to be in sync", func() error {
		client := broker.Client() // a new one has no cached metadata
		defer client.Close()
		topics, err := kadm.NewClient(client).ListTopicsWithInternal(t.Context())
		if len(topics) == 0 {
			return errors.Join(err, errors.New("no topic is known"))
		}
		topics.EachPartition(func(p kadm.PartitionDetail) {
			if len(p.ISR) < len(p.Replicas) {
				err = fmt.Errorf("%s-%d has only %v", p.Topic, p.Partition, p.ISR)
			}
		})
		return err
	})
}

func TestAPipelineDeliversExactlyOnceWhileItsPartsAreKilled(t *testing.T) {
	onEachStore(t, killPartsOfAPipeline)
}

func killPartsOfAPipeline(t *testing.T, zk *harness.ZooKeeper) {
	t.Helper()
	brokers := harness.StartCluster(t, zk, harness.Settings{
		"zookeeper.session.timeout.ms": "3000", "group.min.session.timeout.ms": "1000", "min.insync.replicas": "2",
		"offsets.topic.num.partitions": "3", "transaction.state.log.num.partitions": "3", "transaction.state.log.min.isr": "2",
	}, harness.Millrace, harness.Millrace, harness.Millrace)
	brokers[0].CreateTopic(pipelineInput, pipelinePartitions, 3, nil)
	brokers[0].CreateTopic(pipelineOutput, pipelinePartitions, 3, nil)
	p := &pipeline{
		t: t, brokers: brokers, workers: map[string]*harness.Process{"first": nil, "second": nil}, delivered: map[string]int{},
		reader: harness.NewClient(t, harness.Addrs(brokers), kgo.ConsumeTopics(pipelineOutput),
			kgo.FetchIsolationLevel(kgo.ReadCommitted()), kgo.FetchMaxWait(200*time.Millisecond)),
	}
	stopFeeding := p.feed()
	p.keepsPace("at first")

	for _, victim := range []struct {
		role, key string
		find      coordinatorQuery
	}{
		{"the group coordinator", pipelineGroup, (*kadm.Client).FindGroupCoordinators},
		{"the first worker's coordinator", "first", (*kadm.Client).FindTxnCoordinators},
		{"the second worker's coordinator", "second", (*kadm.Client).FindTxnCoordinators},
	} {
		broker := liveCoordinator(t, brokers, victim.find, victim.key)
		broker.Kill()
		p.keepsPace("without " + victim.role)
		broker.Start()
		awaitEveryReplicaInSync(t, broker)
	}
	for _, id := range []string{"first", "second"} {
		p.workers[id].Kill()
		p.keepsPace("after killing worker " + id)
	}

	fed := stopFeeding()
	p.keepsPace("at last")
	// The probes came out after all that went in before them, so whatever is repeated precedes these.
	p.readUntil("the end of the output", p.probe(pipelineOutput, "end"))
	for number := range fed {
		if p.delivered[strconv.Itoa(number)] != 1 {
			t.Fatalf("record %d of %d never came out", number, fed)
		}
	}
	t.Logf("%d records came out once each", fed)
}
