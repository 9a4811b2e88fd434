package controller_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/millrace-broker/millrace/controller"
	"github.com/millrace-broker/millrace/internal/store"
	"github.com/millrace-broker/millrace/internal/store/znode"
)

// scenario runs a test on a fake clock, where synctest.Wait means that the controllers are idle.
func scenario(t *testing.T, test func(*cluster), changes ...func(*controller.Settings)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		c := newCluster(t)
		for _, change := range changes {
			change(&c.settings)
		}
		test(c)
	})
}

// expectController checks that exactly one broker is active, and at which epoch.
func (c *cluster) expectController(epoch int) *broker {
	c.tb.Helper()
	synctest.Wait()
	var active []*broker
	for _, b := range c.brokers {
		if b.Controller != nil && b.Active() {
			active = append(active, b)
		}
	}
	named, _, err := znode.Controller(c.tb.Context(), c.admin)
	stored, _, epochErr := c.admin.Get(c.tb.Context(), znode.ControllerEpochPath)
	must(c.tb, err, epochErr)
	if len(active) != 1 || active[0].id != named || string(stored) != fmt.Sprint(epoch) {
		c.tb.Fatalf("%d brokers are active and /controller names %d at epoch %s; want one, at epoch %d", len(active), named, stored, epoch)
	}
	return active[0]
}

func (c *cluster) expectRequests(b *broker, want ...string) []kmsg.Request {
	c.tb.Helper()
	synctest.Wait()
	received := c.take(b)
	var got []string
	for _, req := range received {
		got = append(got, fmt.Sprintf("%s v%d", kmsg.NameForKey(req.Key()), req.GetVersion()))
	}
	if !slices.Equal(got, want) {
		c.tb.Fatalf("broker %d received %q, want %q", b.id, got, want)
	}
	return received
}

func (c *cluster) expectLeader(b *broker, topic string, want int32) {
	c.tb.Helper()
	if got := c.leader(b, topic); got != want {
		c.tb.Fatalf("broker %d takes %d for the leader of %s, want %d", b.id, got, topic, want)
	}
}

const (
	updateMetadata = "UpdateMetadata v8"
	leaderAndISR   = "LeaderAndISR v7"
	stopReplica    = "StopReplica v4"
)

func TestLoneBroker(t *testing.T) {
	scenario(t, func(c *cluster) {
		b := c.start(1)
		req := c.expectRequests(b, updateMetadata)[0].(*kmsg.UpdateMetadataRequest)
		if req.ControllerID != 1 || req.ControllerEpoch != 1 || req.BrokerEpoch != b.epoch || req.LiveBrokers[0].Endpoints[0].Host != "host1" {
			c.tb.Errorf("got %+v", req)
		}
		c.createTopic("t", []int32{1})
		c.expectRequests(b, leaderAndISR, updateMetadata)

		c.stop(b)
		b = c.start(1)
		c.expectRequests(b, updateMetadata, leaderAndISR, updateMetadata)
		time.Sleep(time.Hour)
		c.expectRequests(b)

		must(c.tb, znode.MarkForDeletion(c.tb.Context(), c.admin, "t")...)
		c.expectRequests(b, updateMetadata, stopReplica, stopReplica)
		if _, err := znode.ReadTopic(c.tb.Context(), c.admin, "t"); !errors.Is(err, znode.ErrNoTopic) {
			c.tb.Errorf("after the deletion: %v", err)
		}
	})
}

func TestFailover(t *testing.T) {
	scenario(t, func(c *cluster) {
		c.start(1)
		c.start(2)
		c.start(3)
		first := c.expectController(1)
		survivor := first.id%3 + 1
		c.createTopic("t", []int32{first.id, survivor})
		synctest.Wait()
		c.stop(first)
		c.expectLeader(c.expectController(2), "t", survivor)
	})
}

func TestControllerNodeWrittenDirectly(t *testing.T) {
	for name, op := range map[string]store.Op{
		"deleted":        store.Delete(znode.ControllerPath, store.AnyVersion),
		"another broker": store.Set(znode.ControllerPath, []byte(`{"version":1,"brokerid":7}`), store.AnyVersion),
		"malformed":      store.Set(znode.ControllerPath, []byte("?"), store.AnyVersion),
	} {
		t.Run(name, func(t *testing.T) {
			scenario(t, func(c *cluster) {
				c.start(1)
				c.start(2)
				c.expectController(1)
				c.write(op)
				c.expectController(2)
			})
		})
	}
}

func TestWaitsOutAForeignControllerNode(t *testing.T) {
	for _, data := range []string{`{"version":2,"brokerid":1}`, "malformed"} {
		scenario(t, func(c *cluster) {
			c.write(store.Create(znode.ControllerPath, []byte(data), store.Ephemeral))
			b := c.start(1)
			if time.Sleep(time.Minute); b.Active() {
				c.tb.Fatalf("took %q for its own", data)
			}
			c.write(store.Delete(znode.ControllerPath, store.AnyVersion))
			c.expectController(1)
		})
	}
}

func TestMalformedEpochIsRetried(t *testing.T) {
	scenario(t, func(c *cluster) {
		c.write(store.Create(znode.ControllerEpochPath, []byte("?"), store.Persistent))
		b := c.start(1)
		if time.Sleep(time.Minute); b.Active() {
			c.tb.Fatal("elected without an epoch")
		}
		c.write(store.Set(znode.ControllerEpochPath, []byte("41\n"), store.AnyVersion))
		time.Sleep(time.Minute)
		c.expectController(42)
	})
}

// faultyStore can miss changes of /controller, as a paused process does, and fail writes.
type faultyStore struct {
	store.Store
	deaf, readOnly atomic.Bool
}

func (s *faultyStore) WatchData(ctx context.Context, path string, notify func()) (func(), error) {
	return s.Store.WatchData(ctx, path, func() {
		if path != znode.ControllerPath || !s.deaf.Load() {
			notify()
		}
	})
}

func (s *faultyStore) MultiEach(ctx context.Context, txns [][]store.Op) []store.Outcome {
	if s.readOnly.Load() {
		return slices.Repeat([]store.Outcome{{Err: errors.New("cannot write")}}, len(txns))
	}
	return s.Store.MultiEach(ctx, txns)
}

func TestDeposedControllerResignsAtItsNextWrite(t *testing.T) {
	scenario(t, func(c *cluster) {
		old := c.register(1)
		faulty := &faultyStore{Store: old.session}
		c.stand(old, faulty)
		c.expectController(1)
		c.start(2)
		synctest.Wait()
		faulty.deaf.Store(true)
		c.write(store.Delete(znode.ControllerPath, store.AnyVersion))
		if synctest.Wait(); !old.Active() {
			c.tb.Fatal("the old controller was not meant to notice")
		}
		resp := old.AllocateProducerIDs(c.tb.Context(), &kmsg.AllocateProducerIDsRequest{BrokerID: 1, BrokerEpoch: old.epoch})
		if resp.ErrorCode != kerr.NotController.Code || c.expectController(2).id != 2 {
			c.tb.Errorf("got %+v", resp)
		}
	})
}

func TestControllerThatCannotWriteHandsOver(t *testing.T) {
	scenario(t, func(c *cluster) {
		old := c.register(1)
		faulty := &faultyStore{Store: old.session}
		c.stand(old, faulty)
		c.expectController(1)
		c.start(2)
		faulty.readOnly.Store(true)
		c.createTopic("t", []int32{1})
		if successor := c.expectController(2); successor.id != 2 {
			c.tb.Fatalf("broker %d took over", successor.id)
		}
		c.expectLeader(old, "t", 1)
	})
}

func TestSessionExpiry(t *testing.T) {
	scenario(t, func(c *cluster) {
		b := c.start(1)
		c.createTopic("t", []int32{1})
		c.expectController(1)
		b.session.OnSession(func(event store.SessionEvent) {
			if event == store.Expired {
				if b.Resign(); b.Active() {
					c.tb.Error("still active after Resign")
				}
				return
			}
			c.take(b)
			c.announce(b)
			b.Rejoin()
		})
		b.session.Expire()
		c.expectController(2)
		req := c.expectRequests(b, updateMetadata, leaderAndISR, updateMetadata)[1].(*kmsg.LeaderAndISRRequest)
		if req.BrokerEpoch != b.epoch || req.ControllerEpoch != 2 {
			c.tb.Errorf("got %+v", req)
		}
		c.createTopic("u", []int32{1})
		c.expectRequests(b, leaderAndISR, updateMetadata)

		b.Close()
		b.Rejoin()
		if synctest.Wait(); b.Active() {
			c.tb.Error("Rejoin undid Close")
		}
	})
}
