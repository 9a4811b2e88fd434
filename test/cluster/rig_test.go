//go:build integration

package cluster

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/millrace-broker/millrace/internal/store"
	"github.com/millrace-broker/millrace/internal/store/znode"
	"github.com/millrace-broker/millrace/internal/store/zookeeper"
	"github.com/millrace-broker/millrace/test/internal/harness"
	"github.com/millrace-broker/millrace/test/internal/voters"
)

var three = []harness.Program{harness.Millrace, harness.Millrace, harness.Millrace}

// onEachStore runs a test on ZooKeeper, and then with a zk of nil, on the quorum.
func onEachStore[T interface {
	testing.TB
	Run(string, func(T)) bool
}](t T, test func(t T, zk *harness.ZooKeeper)) {
	t.Run("ZooKeeper", func(t T) { test(t, harness.StartZooKeeper(t)) })
	t.Run("quorum", func(t T) { test(t, nil) })
}

// rig is brokers 1 to n as processes, in a chroot or a quorum of their own.
type rig struct {
	tb      testing.TB
	chroot  string
	brokers []*harness.Broker
	clients map[*harness.Broker]*kgo.Client
	paused  *harness.Broker
	store   store.Store
}

func startRig(tb testing.TB, zk *harness.ZooKeeper, settings harness.Settings, programs ...harness.Program) *rig {
	tb.Helper()
	r := &rig{tb: tb, chroot: "/" + strings.ReplaceAll(tb.Name(), "/", "-"), clients: map[*harness.Broker]*kgo.Client{}}
	all := harness.Settings{"auto.create.topics.enable": "false", "auto.leader.rebalance.enable": "false"}
	maps.Copy(all, settings)
	if zk == nil {
		r.brokers = harness.StartCluster(tb, nil, all, programs...)
		r.store = voters.Of(tb, r.broker(1)).Connect()
		return r
	}
	all["zookeeper.connect"] = zk.Connect() + r.chroot
	r.brokers = harness.StartCluster(tb, zk, all, programs...)
	session, err := zookeeper.Connect(tb.Context(), zookeeper.Options{Connect: all["zookeeper.connect"], SessionTimeout: longSession})
	harness.Check(tb, err)
	tb.Cleanup(func() { harness.Check(tb, session.Close()) })
	r.store = session
	return r
}

func (r *rig) broker(id int32) *harness.Broker { return r.brokers[id-1] }

func (r *rig) id(b *harness.Broker) int32 { return int32(slices.Index(r.brokers, b) + 1) }

func (r *rig) serving() []*harness.Broker {
	return slices.DeleteFunc(slices.Clone(r.brokers), func(b *harness.Broker) bool { return !b.Running() || b == r.paused })
}

// admin returns a client that knows nothing of the cluster's past.
func (r *rig) admin() *kadm.Client {
	return kadm.NewClient(harness.NewClient(r.tb, harness.Addrs(r.serving())))
}

// view returns what one broker says of the topics, or of all if none is named.
func (r *rig) view(b *harness.Broker, topics ...string) (*kmsg.MetadataResponse, error) {
	if r.clients[b] == nil {
		r.clients[b] = b.Client()
	}
	req := kmsg.NewPtrMetadataRequest()
	for _, topic := range topics {
		req.Topics = append(req.Topics, kmsg.MetadataRequestTopic{Topic: &topic})
	}
	ctx, cancel := context.WithTimeout(r.tb.Context(), 10*time.Second)
	defer cancel()
	return req.RequestWith(ctx, r.clients[b].SeedBrokers()[0])
}

// awaitViews waits until check passes on every serving broker's view of the topics.
func (r *rig) awaitViews(what string, check func(*kmsg.MetadataResponse) error, topics ...string) {
	r.tb.Helper()
	harness.Eventually(r.tb, what, func() error {
		for _, b := range r.serving() {
			view, err := r.view(b, topics...)
			if err == nil {
				err = check(view)
			}
			if err != nil {
				return fmt.Errorf("broker %d: %w", r.id(b), err)
			}
		}
		return nil
	})
}

type partitionView = kmsg.MetadataResponseTopicPartition

func everyPartition(holds func(partitionView) bool) func(*kmsg.MetadataResponse) error {
	return func(view *kmsg.MetadataResponse) error {
		if len(view.Topics) == 0 {
			return errors.New("no topics")
		}
		for _, topic := range view.Topics {
			if err := kerr.ErrorForCode(topic.ErrorCode); err != nil {
				return err
			}
			for _, p := range topic.Partitions {
				if !holds(p) {
					return fmt.Errorf("%s-%d has leader %d, replicas %v, in sync %v", *topic.Topic, p.Partition, p.Leader, p.Replicas, p.ISR)
				}
			}
		}
		return nil
	}
}

func (r *rig) awaitInSync(topics ...string) {
	r.tb.Helper()
	r.awaitViews("every replica to be in sync", everyPartition(func(p partitionView) bool {
		return p.Leader >= 0 && len(p.ISR) == len(p.Replicas)
	}), topics...)
}

func without(id int32) func(*kmsg.MetadataResponse) error {
	return everyPartition(func(p partitionView) bool { return p.Leader >= 0 && !slices.Contains(p.ISR, id) })
}

func (r *rig) awaitDropped(b *harness.Broker, topics ...string) {
	r.tb.Helper()
	r.awaitViews(fmt.Sprint("the partitions to go on without broker ", r.id(b)), without(r.id(b)), topics...)
}

func (r *rig) awaitLeader(topic string, leader int32) {
	r.tb.Helper()
	r.awaitViews(fmt.Sprint("broker ", leader, " to lead"), everyPartition(func(p partitionView) bool { return p.Leader == leader }), topic)
}

// controller returns the serving broker that holds /controller, once all know it.
func (r *rig) controller() (holder *harness.Broker) {
	r.tb.Helper()
	r.awaitViews("a controller", func(view *kmsg.MetadataResponse) error {
		id, _, err := znode.Controller(r.tb.Context(), r.store)
		if err != nil || id < 1 || id != view.ControllerID || !slices.Contains(r.serving(), r.broker(id)) {
			return errors.Join(err, fmt.Errorf("it names %d, and the store %d", view.ControllerID, id))
		}
		holder = r.broker(id)
		return nil
	}, "none")
	return holder
}

// bystander returns a broker that is not the controller.
func (r *rig) bystander() *harness.Broker {
	return r.brokers[int(r.id(r.controller()))%len(r.brokers)]
}

func (r *rig) createTopic(topic string, partitions int32) {
	r.tb.Helper()
	r.serving()[0].CreateTopic(topic, partitions, 3, harness.Settings{"min.insync.replicas": "2", "segment.bytes": "1048576"})
	r.awaitInSync(topic)
}

// restoreLeaders gives every partition back to its first replica.
func (r *rig) restoreLeaders(topics ...string) {
	r.tb.Helper()
	admin := r.admin()
	defer admin.Close()
	preferred := everyPartition(func(p partitionView) bool { return p.Leader == p.Replicas[0] })
	r.awaitViews("the first replicas to lead", func(view *kmsg.MetadataResponse) error {
		err := preferred(view)
		if err != nil {
			_, electionErr := admin.ElectLeaders(r.tb.Context(), kadm.ElectPreferredReplica, nil)
			err = errors.Join(err, electionErr)
		}
		return err
	}, topics...)
}

// restart stops a broker cleanly, and returns when it is back in sync.
func (r *rig) restart(b *harness.Broker, topic string) {
	r.tb.Helper()
	b.Stop()
	r.awaitDropped(b, topic)
	b.Start()
	r.awaitInSync(topic)
}

func (r *rig) write(ops ...store.Op) {
	r.tb.Helper()
	_, err := r.store.Multi(r.tb.Context(), ops...)
	harness.Check(r.tb, err)
}

func (r *rig) read(path string) (string, store.Stat) {
	r.tb.Helper()
	data, stat, err := r.store.Get(r.tb.Context(), path)
	harness.Check(r.tb, err)
	return string(data), stat
}

func (r *rig) awaitGone(path string) {
	r.tb.Helper()
	harness.Eventually(r.tb, path+" to be deleted", func() error {
		_, exists, err := r.store.Exists(r.tb.Context(), path)
		if exists {
			return errors.New("it exists")
		}
		return err
	})
}

func partitionDir(b *harness.Broker, topic string, partition int) string {
	return filepath.Join(b.LogDir(), topic+"-"+strconv.Itoa(partition))
}

func (r *rig) awaitNoLog(b *harness.Broker, topic string) {
	r.tb.Helper()
	harness.Eventually(r.tb, "a log to be deleted", func() error {
		if _, err := os.Stat(partitionDir(b, topic, 0)); !errors.Is(err, os.ErrNotExist) {
			return fmt.Errorf("broker %d still has %s-0", r.id(b), topic)
		}
		return nil
	})
}
