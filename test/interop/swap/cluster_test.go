//go:build integration

package swap

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/millrace-broker/millrace/test/internal/harness"
)

const brokerCount = 3

var brokerIDs = []int32{1, 2, 3}

func TestSameCluster(t *testing.T) {
	zk := harness.StartSecureZooKeeper(t) // whose other port is open to all
	t.Run("plain", func(t *testing.T) { newCluster(t, zk.ZooKeeper, nil).swapAndBack(kafka3) })
	t.Run("pinned", func(t *testing.T) {
		newCluster(t, zk.ZooKeeper, harness.Settings{"inter.broker.protocol.version": "2.8"}).swapAndBack(kafka3)
	})
	t.Run("secured", func(t *testing.T) { newSecuredCluster(t, zk).swapAndBack(kafka3) })
}

func TestSameKerberizedCluster(t *testing.T) { newKerberizedCluster(t).swapAndBack(kafka3) }

func TestRollingUpgradeAndBack(t *testing.T) {
	newCluster(t, harness.StartZooKeeper(t), nil).swapAndBack(earlierRelease(t))
}

func TestAProtocolBefore28StopsStartUp(t *testing.T) {
	b := harness.NewBroker(t, harness.Millrace, harness.Settings{"inter.broker.protocol.version": "2.7"})
	b.Launch()
	if status := b.Wait(); status == 0 || !strings.Contains(b.Log(), "first raise this to 2.8 or later on every Kafka broker") {
		t.Errorf("it ended with status %d", status)
	}
}

// cluster is three brokers, whose settings never change once they have started.
type cluster struct {
	t       *testing.T
	brokers []*harness.Broker
	// operator may do anything, and application what the load needs.
	operator, application access
	// guarded says that ACLs are in force.
	guarded bool
	// spanned is what has been committed to each partition of spanningTopic.
	spanned []string
}

func newCluster(t *testing.T, zk *harness.ZooKeeper, settings harness.Settings) *cluster {
	t.Helper()
	c := &cluster{t: t}
	for _, id := range brokerIDs {
		b := harness.NewBroker(t, harness.Kafka, harness.Settings{
			"broker.id": fmt.Sprint(id), "zookeeper.connect": zk.Connect() + chroot(t), "min.insync.replicas": "2",
			"offsets.topic.num.partitions": "3", "transaction.state.log.num.partitions": "3",
			"zookeeper.session.timeout.ms": "60000", // a busy machine must not unseat the controller
			"auto.create.topics.enable":    "false", "auto.leader.rebalance.enable": "false",
			"group.initial.rebalance.delay.ms": "0", "replica.fetch.backoff.ms": "100", "replica.fetch.wait.max.ms": "200",
		})
		maps.Copy(b.Settings, settings)
		c.brokers = append(c.brokers, b)
	}
	c.operator = access{t: t, seeds: harness.Addrs(c.brokers)}
	c.application = c.operator
	return c
}

func chroot(t *testing.T) string {
	t.Helper()
	return "/" + strings.ReplaceAll(t.Name(), "/", "-")
}

func (c *cluster) broker(id int32) *harness.Broker { return c.brokers[id-1] }

func (c *cluster) swapAndBack(first program) {
	for _, b := range c.brokers {
		first.installOn(b)
		b.Launch()
	}
	for _, b := range c.brokers {
		b.AwaitReady()
	}
	c.awaitHealth()
	if c.guarded {
		c.admitApplication()
	}
	load := startLoad(c)
	c.exercise(load, 0, 1)
	step := 0
	for _, heir := range []program{millrace, first} {
		// The controller goes last, so it has been over one broker of the other kind and then over two.
		controller := c.awaitHealth()
		others := slices.DeleteFunc(slices.Clone(brokerIDs), func(id int32) bool { return id == controller })
		for _, id := range append(others, controller) {
			step++
			commit := c.openTransaction(id, fmt.Sprint("step ", step))
			c.replace(id, heir)
			c.exercise(load, step, id)
			commit()
			if now := c.awaitHealth(); id != controller && now != controller {
				c.t.Fatalf("broker %d has taken over as controller from %d, which was not stopped", now, controller)
			}
		}
	}
	load.finish()
	for _, topic := range append(load.topics(), spanningTopic, "__consumer_offsets", "__transaction_state") {
		harness.AwaitIdenticalReplicas(c.t, c.brokers, topic, partitionCount)
	}
}

func (c *cluster) replace(id int32, heir program) {
	c.t.Logf("%s broker %d becomes %s", time.Now().Format("15:04:05.000"), id, heir.name)
	b := c.broker(id)
	b.Stop()
	heir.installOn(b)
	b.Start()
	c.awaitHealth()
}

// exercise has every broker lead, follow and coordinate for the others, and the newest take part in a topic's life.
func (c *cluster) exercise(load *load, step int, newest int32) {
	c.restoreLeaders()
	load.awaitProgress()
	load.wantEveryBrokerAtWork()
	topic := scratchTopic(step)
	c.createAndMove(topic, newest)
	if c.guarded {
		c.grantAndRevoke(topic, newest)
	}
	if step > 0 {
		c.checkAndDelete(scratchTopic(step - 1))
	}
}

// awaitViews waits until check passes on what each broker tells the operator of all topics.
func (c *cluster) awaitViews(what string, check func(*kmsg.MetadataResponse) error) {
	c.t.Helper()
	client := c.operator.client()
	defer client.Close()
	harness.Eventually(c.t, what, func() error {
		ctx, cancel := context.WithTimeout(c.t.Context(), 30*time.Second)
		defer cancel()
		for i, seed := range client.SeedBrokers() {
			view, err := kmsg.NewPtrMetadataRequest().RequestWith(ctx, seed)
			if err == nil {
				err = check(view)
			}
			if err != nil {
				return fmt.Errorf("broker %d: %w", i+1, err)
			}
		}
		return nil
	})
}

type partitionView = kmsg.MetadataResponseTopicPartition

func everyPartition(view *kmsg.MetadataResponse, holds func(topic string, p partitionView) bool) error {
	for _, topic := range view.Topics {
		for _, p := range topic.Partitions {
			if !holds(*topic.Topic, p) {
				return fmt.Errorf("%s-%d has leader %d, replicas %v, in sync %v", *topic.Topic, p.Partition, p.Leader, p.Replicas, p.ISR)
			}
		}
	}
	return nil
}

// awaitHealth returns the controller, once all brokers agree on it and see every replica in sync.
func (c *cluster) awaitHealth() (controller int32) {
	c.t.Helper()
	c.awaitViews("every replica to be in sync", func(view *kmsg.MetadataResponse) error {
		before := controller
		if controller = view.ControllerID; len(view.Brokers) < brokerCount || controller < 1 || controller != before {
			return fmt.Errorf("it knows %d brokers and controller %d", len(view.Brokers), controller)
		}
		return everyPartition(view, func(_ string, p partitionView) bool { return p.Leader > 0 && len(p.ISR) == len(p.Replicas) })
	})
	return controller
}

func (c *cluster) restoreLeaders() {
	c.t.Helper()
	c.awaitHealth()
	c.operator.eventually("a preferred election", func(ctx context.Context, client *kgo.Client) error {
		results, err := kadm.NewClient(client).ElectLeaders(ctx, kadm.ElectPreferredReplica, nil)
		for _, partitions := range results {
			for _, result := range partitions {
				if !errors.Is(result.Err, kerr.ElectionNotNeeded) {
					err = errors.Join(err, result.Err)
				}
			}
		}
		return err
	})
	c.awaitViews("the first replicas to lead", func(view *kmsg.MetadataResponse) error {
		return everyPartition(view, func(_ string, p partitionView) bool { return p.Leader == p.Replicas[0] })
	})
}
