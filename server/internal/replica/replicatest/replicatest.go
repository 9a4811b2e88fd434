// Package replicatest hosts partitions for the tests of the packages that read and write them.
package replicatest

import (
	"errors"
	"log/slog"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/millrace-broker/millrace/engine"
	"github.com/millrace-broker/millrace/internal/config"
	"github.com/millrace-broker/millrace/internal/kafka"
	"github.com/millrace-broker/millrace/internal/sched"
	"github.com/millrace-broker/millrace/internal/store"
	"github.com/millrace-broker/millrace/internal/store/embedded"
	"github.com/millrace-broker/millrace/segment/batch"
	"github.com/millrace-broker/millrace/server/internal/metadata"
	"github.com/millrace-broker/millrace/server/internal/replica"
	"github.com/millrace-broker/millrace/server/internal/settings"
)

// Broker is a replica manager whose partitions have no other replica. The test plays its controller.
type Broker struct {
	Config    *config.Broker
	Store     store.Store
	Scheduler *sched.Scheduler
	Metadata  *metadata.Cache
	Replicas  *replica.Manager
	Logger    *slog.Logger

	t *testing.T
}

// Start returns a broker that runs until the test ends. Each override is "key=value".
func Start(t *testing.T, overrides ...string) *Broker {
	t.Helper()
	cfg, _, err := config.Load(config.Sources{Overrides: overrides})
	b := &Broker{
		Config: cfg, Metadata: metadata.NewCache(),
		Logger: slog.New(slog.NewTextHandler(t.Output(), nil)), t: t,
	}
	b.must(err)
	tree := embedded.InMemory()
	b.Store = tree.Connect()
	b.Scheduler = sched.New(2, b.Logger)
	topics, err := settings.LoadTopics(t.Context(), func() *config.Broker { return cfg }, b.Store, b.Logger)
	b.must(err)
	options := engine.Options{
		Dirs: []string{t.TempDir()}, Replicated: true, Cleaner: engine.CleanerOptions{Disabled: true},
		MaxOpenFiles: config.LogMaxOpenFiles.Of(cfg),
		Config:       func(topic string) engine.Config { return topics.Get(topic).Log },
	}
	sched.Choose(&options, b.Scheduler)
	logs, err := engine.Open(t.Context(), options)
	b.must(err)
	b.Replicas = replica.Start(replica.Options{
		BrokerEpoch: func() int64 { return 1 }, Replication: settings.ReplicationOf(cfg),
		Logger: b.Logger, Engine: logs, Scheduler: b.Scheduler,
		Metadata: b.Metadata, Topics: topics.Get, Store: b.Store, Observer: noObserver{},
	})
	t.Cleanup(func() {
		b.Replicas.Close()
		b.must(logs.Close())
		b.Scheduler.Close()
		b.must(errors.Join(b.Store.Close(), tree.Close()))
	})
	return b
}

// Lead makes the broker the leader of a partition, and announces it in the metadata.
func (b *Broker) Lead(id kafka.Partition, epoch int32) *replica.Partition {
	b.t.Helper()
	self := []int32{0}
	roles := []replica.Role{{LeaderAndISRRequestTopicPartition: kmsg.LeaderAndISRRequestTopicPartition{
		Topic: id.Topic, Partition: id.Index, LeaderEpoch: epoch, ISR: self, Replicas: self, IsNew: true,
	}}}
	b.must(b.Replicas.TakeRoles(roles, nil))
	b.must(roles[0].Err)
	b.Metadata.Update(&kmsg.UpdateMetadataRequest{PartitionStates: []kmsg.UpdateMetadataRequestTopicPartition{
		{Topic: id.Topic, Partition: id.Index, LeaderEpoch: epoch, ISR: self, Replicas: self},
	}})
	p, err := b.Replicas.Partition(id)
	b.must(err)
	return p
}

// Append commits a batch of one record.
func (b *Broker) Append(p *replica.Partition, value string) {
	b.t.Helper()
	var builder batch.Builder
	builder.Add(time.Now().UnixMilli(), nil, []byte(value))
	writes := []replica.Write{{Partition: p, Records: builder.Build()}}
	new(replica.Appender).Append(writes, replica.AppendOptions{AllAcks: true})
	replica.Await(b.t.Context(), writes, time.Now().Add(time.Minute))
	b.must(writes[0].Err)
}

func (b *Broker) must(err error) {
	b.t.Helper()
	if err != nil {
		b.t.Fatal(err)
	}
}

type noObserver struct{}

func (noObserver) Elected(*replica.Partition, int32) {}
func (noObserver) Resigned(kafka.Partition)          {}
