//go:build integration && linux

package compare

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"golang.org/x/sync/errgroup"

	"github.com/millrace-broker/millrace/bench/load"
	"github.com/millrace-broker/millrace/internal/wire"
	"github.com/millrace-broker/millrace/test/internal/harness"
)

// These workloads are what the load generator cannot send. Their topic exists, and each partition has some records.
var (
	transactions = workload{name: "Small transactions", run: target.transact, change: func(o *load.Options) {
		o.Connections, o.Partitions, o.BatchBytes = 8, 4, kib
	}}
	stockClients = workload{
		name: "Stock clients, 20,000 keyed records/s, 96 partitions, two groups", run: target.serveGroups,
		change: func(o *load.Options) {
			o.Partitions, o.BatchBytes, o.Rate, o.Duration = 96, kib, 20_000, longRounds*o.Duration
		},
	}
	offsetCommits = workload{name: "Offset commits, 8 connections", run: target.commitOffsets, change: shape(8, 1, kib)}
)

// client has franz-go's defaults, which those of the harness are not. The caller closes it.
func (t target) client(options ...kgo.Opt) *kgo.Client {
	client, err := kgo.NewClient(append(options, kgo.SeedBrokers(t.addrs...))...)
	harness.Check(t.b, err)
	return client
}

// repeat measures a round in which each step is taken again and again beside the others, and counts as a request.
func (t target) repeat(o load.Options, steps []func() error) round {
	return t.timed(o, func() (result load.Result) {
		var taken atomic.Int64
		var workers errgroup.Group
		began := time.Now()
		for _, step := range steps {
			workers.Go(func() (err error) {
				for err == nil && time.Since(began) < o.Duration {
					err = step()
					taken.Add(1)
				}
				return err
			})
		}
		harness.Check(t.b, workers.Wait())
		result.Requests, result.Elapsed = taken.Load(), time.Since(began)
		return result
	})
}

// transact has each producer commit one record to each partition, again and again.
func (t target) transact(o load.Options) round {
	ctx, value := t.b.Context(), make([]byte, o.RecordBytes)
	var steps []func() error
	for i := range o.Connections {
		client := t.client(kgo.TransactionalID(fmt.Sprint(o.Topic, "-", i)), kgo.RecordPartitioner(kgo.ManualPartitioner()))
		defer client.Close()
		step := func() error {
			if err := client.BeginTransaction(); err != nil {
				return err
			}
			records := make([]*kgo.Record, o.Partitions)
			for partition := range records {
				records[partition] = &kgo.Record{Topic: o.Topic, Partition: int32(partition), Value: value}
			}
			if err := client.ProduceSync(ctx, records...).FirstErr(); err != nil {
				return err
			}
			return client.EndTransaction(ctx, kgo.TryCommit)
		}
		harness.Check(t.b, step()) // which finds the coordinator
		steps = append(steps, step)
	}
	return t.repeat(o, steps)
}

// commitOffsets has each connection commit a rising offset for a group of its own, with one request in flight.
func (t target) commitOffsets(o load.Options) round {
	ctx, admin := t.b.Context(), kadm.NewClient(t.client())
	defer admin.Close()
	var steps []func() error
	var requests []*kmsg.OffsetCommitRequest
	for i := range o.Connections {
		client := t.connect()
		defer client.Close()
		request := &kmsg.OffsetCommitRequest{
			Version: 7, Group: fmt.Sprint(o.Topic, "-", i), Generation: -1,
			Topics: []kmsg.OffsetCommitRequestTopic{{
				Topic: o.Topic, Partitions: []kmsg.OffsetCommitRequestTopicPartition{{LeaderEpoch: -1}},
			}},
		}
		step := func() error {
			request.Topics[0].Partitions[0].Offset++
			response, err := request.RequestWith(ctx, client)
			if err != nil {
				return err
			}
			return kerr.ErrorForCode(response.Topics[0].Partitions[0].ErrorCode)
		}
		harness.Eventually(t.b, "a coordinator", func() error {
			return errors.Join(admin.FindGroupCoordinators(ctx, request.Group).Error(), step())
		})
		steps, requests = append(steps, step), append(requests, request)
	}
	r := t.repeat(o, steps)
	for _, request := range requests {
		stored, err := admin.FetchOffsets(ctx, request.Group)
		harness.Check(t.b, err)
		got, _ := stored.Lookup(o.Topic, 0)
		if want := request.Topics[0].Partitions[0].Offset; got.At != want {
			t.b.Fatalf("group %s is at offset %d, not %d", request.Group, got.At, want)
		}
	}
	return r
}

// serveGroups sends keyed records at the rate, and ends when two groups have read them all.
func (t target) serveGroups(o load.Options) round {
	ctx, cancel := context.WithTimeout(t.b.Context(), o.Duration+o.Patience)
	defer cancel()
	producer := t.client(kgo.DefaultProduceTopic(o.Topic))
	defer producer.Close()
	var consumers []*kgo.Client
	for i := range 2 {
		consumer := t.client(kgo.ConsumerGroup(fmt.Sprint(o.Topic, "-", i)), kgo.ConsumeTopics(o.Topic))
		defer consumer.Close()
		consumers = append(consumers, consumer)
	}
	consume := func(clients *errgroup.Group, records int64) {
		for _, consumer := range consumers {
			clients.Go(func() error { return poll(ctx, consumer, records) })
		}
	}

	// Having read what is there, the groups have formed.
	ends, err := kadm.NewClient(producer).ListEndOffsets(ctx, o.Topic)
	harness.Check(t.b, errors.Join(err, ends.Error()))
	var held int64
	ends.Each(func(end kadm.ListedOffset) { held += end.Offset })
	var joining errgroup.Group
	consume(&joining, held)
	harness.Check(t.b, joining.Wait())

	return t.timed(o, func() (result load.Result) {
		result.Records = int64(o.Rate * o.Duration.Seconds())
		var clients errgroup.Group
		consume(&clients, result.Records)
		began, produced := time.Now(), kgo.AbortingFirstErrPromise(producer)
		random := rand.NewChaCha8([32]byte{})
		for i := range result.Records {
			time.Sleep(time.Until(began.Add(o.Duration * time.Duration(i) / time.Duration(result.Records))))
			value := make([]byte, o.RecordBytes)
			_, _ = random.Read(value) // so that the client's compression leaves the records their size
			producer.Produce(ctx, &kgo.Record{Key: fmt.Append(nil, i), Value: value}, produced.Promise())
		}
		harness.Check(t.b, errors.Join(produced.Err(), clients.Wait()))
		result.Elapsed = time.Since(began)
		return result
	})
}

// poll reads exactly that many records.
func poll(ctx context.Context, consumer *kgo.Client, records int64) error {
	for records > 0 {
		fetches := consumer.PollFetches(ctx)
		if err := fetches.Err(); err != nil {
			return fmt.Errorf("with %d records to go: %w", records, err)
		}
		records -= int64(fetches.NumRecords())
	}
	if records < 0 {
		return fmt.Errorf("a group read %d records too many", -records)
	}
	return nil
}

// connect returns a client of the first broker, for requests that are made by hand.
func (t target) connect() *wire.Client {
	o := load.Defaults()
	dial := func(ctx context.Context) (net.Conn, error) { return o.Dial(ctx, t.addrs[0]) }
	return wire.NewClient(wire.ClientOptions{Dial: dial, ClientID: "bench", Timeout: o.Patience})
}
