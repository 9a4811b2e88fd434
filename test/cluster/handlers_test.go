//go:build integration

package cluster

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/millrace-broker/millrace/internal/store"
	"github.com/millrace-broker/millrace/test/internal/harness"
)

// The paths and contents are spelled out as old tools write them, not taken from our encoders.
func TestEachHandlerActsOnItsZnode(t *testing.T) { onEachStore(t, tryEachHandler) }

func tryEachHandler(t *testing.T, zk *harness.ZooKeeper) {
	t.Helper()
	for name, scenario := range map[string]func(*rig){
		"ControllerChange":  controllerChange,
		"BrokerChange":      brokerChange,
		"TopicChange":       topicChange,
		"TopicDeletion":     topicDeletion,
		"LogDirEvent":       func(r *rig) { logDirEvent(r, zk) },
		"ISRChange":         isrChange,
		"PreferredElection": preferredElection,
		"Reassignment":      reassignment,
	} {
		t.Run(name, func(t *testing.T) {
			scenario(startRig(t, zk, harness.Settings{"zookeeper.session.timeout.ms": "60000"}, three...))
		})
	}
}

const partitionZero = `{"version":1,"partitions":[{"topic":"t","partition":0}]}`

func (r *rig) create(path string, mode store.Mode, format string, args ...any) (created string) {
	r.tb.Helper()
	results, err := r.store.Multi(r.tb.Context(), store.Create(path, fmt.Appendf(nil, format, args...), mode))
	harness.Check(r.tb, err)
	return results[0].Path
}

func (r *rig) set(path, format string, args ...any) {
	r.tb.Helper()
	r.write(store.Set(path, fmt.Appendf(nil, format, args...), store.AnyVersion))
}

// writeTopic creates the topic t, with one partition and one record.
func (r *rig) writeTopic(replicas ...int32) {
	r.tb.Helper()
	r.create("/brokers/topics/t", store.Persistent, `{"version":1,"partitions":{"0":%s}}`, strings.ReplaceAll(fmt.Sprint(replicas), " ", ","))
	r.awaitReplicas("t", replicas...)
	r.produceOne(0, 0)
}

func (r *rig) awaitReplicas(topic string, replicas ...int32) {
	r.tb.Helper()
	r.awaitViews(fmt.Sprint("the replicas ", replicas), everyPartition(func(p partitionView) bool {
		return slices.Equal(p.Replicas, replicas) && len(p.ISR) == len(replicas) && slices.Contains(replicas, p.Leader)
	}), topic)
}

func (r *rig) produceOne(partition int32, wantOffset int64) {
	r.tb.Helper()
	client := harness.NewClient(r.tb, harness.Addrs(r.serving()),
		kgo.RecordPartitioner(kgo.ManualPartitioner()), kgo.DisableIdempotentWrite(), kgo.RecordDeliveryTimeout(harness.Patience))
	record, err := client.ProduceSync(r.tb.Context(), &kgo.Record{Topic: "t", Partition: partition, Value: []byte("v")}).First()
	if err != nil || record.Offset != wantOffset {
		r.tb.Fatalf("produced at offset %d (%v), want %d", record.Offset, err, wantOffset)
	}
}

func (r *rig) forceElection() {
	r.tb.Helper()
	before, _ := r.read("/controller_epoch")
	r.write(store.Delete("/controller", store.AnyVersion))
	r.controller()
	if after, _ := r.read("/controller_epoch"); after == before {
		r.tb.Fatalf("the controller epoch is still %s", after)
	}
}

func controllerChange(r *rig) {
	first := r.controller()
	r.set("/controller", `{"version":1,"brokerid":99,"timestamp":"1"}`)
	first.AwaitLog("resigned as controller")
	r.controller() // the znode was still its own, so it has deleted that, and there is an election
	r.forceElection()
	r.writeTopic(1, 2, 3)
}

func brokerChange(r *rig) {
	b, heir := r.bystander(), r.controller()
	path := fmt.Sprint("/brokers/ids/", r.id(b))
	registration, _ := r.read(path)
	awaitBrokers := func(want int) {
		r.awaitViews("the list of brokers", func(view *kmsg.MetadataResponse) error {
			if len(view.Brokers) != want {
				return fmt.Errorf("it has %d, want %d", len(view.Brokers), want)
			}
			return nil
		})
	}
	r.writeTopic(r.id(b), r.id(heir))

	// In one transaction, so that only the epoch tells of the bounce.
	r.write(store.Delete(path, store.AnyVersion), store.Create(path, []byte(registration), store.Ephemeral))
	r.awaitLeader("t", r.id(heir))

	r.write(store.Delete(path, store.AnyVersion))
	r.paused = b // it is told nothing now
	awaitBrokers(2)
	r.create(path, store.Ephemeral, "%s", registration)
	r.paused = nil
	awaitBrokers(3)
	r.produceOne(0, 1)
}

func topicChange(r *rig) {
	r.writeTopic(1, 2)
	var stored string
	harness.Eventually(r.tb, "the topic to get an id", func() error {
		if stored, _ = r.read("/brokers/topics/t"); !strings.Contains(stored, "topic_id") {
			return errors.New(stored)
		}
		return nil
	})
	r.set("/brokers/topics/t", "%s", strings.Replace(stored, `"0":[1,2]`, `"0":[1,2],"1":[3,1]`, 1))
	r.awaitViews("the second partition", func(view *kmsg.MetadataResponse) error {
		if partitions := view.Topics[0].Partitions; len(partitions) != 2 || partitions[1].Leader != 3 {
			return fmt.Errorf("%+v", partitions)
		}
		return nil
	}, "t")
	r.produceOne(1, 0)
}

func topicDeletion(r *rig) {
	r.writeTopic(1, 2, 3)
	absent := r.bystander()
	absent.Stop()
	r.create("/admin/delete_topics/t", store.Persistent, "")
	for _, b := range r.serving() {
		r.awaitNoLog(b, "t")
	}
	r.read("/brokers/topics/t") // the dead replica holds the deletion up
	absent.Start()
	r.awaitGone("/admin/delete_topics/t")
	r.awaitGone("/brokers/topics/t")
	r.awaitNoLog(absent, "t")
	r.writeTopic(1, 2, 3)
}

func logDirEvent(r *rig, zk *harness.ZooKeeper) {
	b, heir, silence := r.bystander(), r.controller(), func() {}
	b.Stop()
	dirs := []string{b.LogDir(), r.tb.TempDir()}
	if b.Settings["log.dirs"] = strings.Join(dirs, ","); zk != nil {
		proxy := harness.StartProxy(r.tb, zk.Connect())
		b.Settings["zookeeper.connect"], silence = proxy.Addr()+r.chroot, proxy.BlackHole
	} else {
		b.Settings["metadata.log.dir"] = r.tb.TempDir()
	}
	b.Settings["replica.high.watermark.checkpoint.interval.ms"] = "20"
	b.Start()
	r.writeTopic(r.id(b), r.id(heir))

	silence() // keeps the broker's own report from ZooKeeper
	if _, err := os.Stat(partitionDir(b, "t", 0)); err != nil {
		slices.Reverse(dirs)
	}
	harness.Check(r.tb, os.Rename(dirs[0], filepath.Join(r.tb.TempDir(), "unplugged")))
	// The write moves the high watermark, whose checkpoint then fails. The write itself may fail too.
	b.Client(kgo.DisableIdempotentWrite(), kgo.RecordRetries(1)).ProduceSync(r.tb.Context(), &kgo.Record{Topic: "t"})
	b.AwaitLog("taking a log directory offline")

	event := r.create("/log_dir_event_notification/log_dir_event_", store.Sequential, `{"version":1,"broker":%d,"event":1}`, r.id(b))
	r.awaitDropped(b, "t")
	r.awaitGone(event)
}

func isrChange(r *rig) {
	r.writeTopic(1, 2, 3)
	const path = "/brokers/topics/t/partitions/0/state"
	state, _ := r.read(path)
	r.set(path, "%s", strings.Replace(state, "[1,2,3]", "[1,2]", 1))
	notification := r.create("/isr_change_notification/isr_change_", store.Sequential, partitionZero)
	r.awaitDropped(r.broker(3), "t")
	r.awaitGone(notification)
}

func preferredElection(r *rig) {
	r.writeTopic(1, 2, 3)
	r.restart(r.broker(1), "t")
	r.awaitLeader("t", 2)
	r.create("/admin/preferred_replica_election", store.Persistent, partitionZero)
	r.awaitLeader("t", 1)
	r.awaitGone("/admin/preferred_replica_election")
	r.produceOne(0, 1)
}

func reassignment(r *rig) {
	r.writeTopic(1, 2)
	r.broker(3).Stop() // so that the move is under way when the controller changes
	r.controller()
	r.create("/admin/reassign_partitions", store.Persistent, `{"version":1,"partitions":[{"topic":"t","partition":0,"replicas":[3,2]}]}`)
	r.awaitViews("the move to begin", everyPartition(func(p partitionView) bool { return len(p.Replicas) == 3 }), "t")
	r.forceElection()
	r.broker(3).Start()
	r.awaitReplicas("t", 3, 2)
	r.awaitGone("/admin/reassign_partitions")
	r.awaitNoLog(r.broker(1), "t")
	r.produceOne(0, 1)
}
