package controller_test

import (
	"fmt"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/millrace-broker/millrace/controller"
	"github.com/millrace-broker/millrace/internal/store"
	"github.com/millrace-broker/millrace/internal/store/znode"
)

// pair starts a controller and a second broker, and discards what they were sent.
func (c *cluster) pair() (first, second *broker) {
	second = c.register(2)
	first = c.start(1)
	c.expectRequests(first, updateMetadata)
	c.expectRequests(second, updateMetadata)
	return first, second
}

func TestRequestsAreResentInOrder(t *testing.T) {
	scenario(t, func(c *cluster) {
		first, second := c.pair()
		c.locked(func() { second.unreachable = true })
		c.createTopic("t", []int32{2})
		c.expectRequests(first, updateMetadata)
		c.createTopic("u", []int32{1})
		c.expectRequests(first, leaderAndISR, updateMetadata)
		time.Sleep(950 * time.Millisecond)
		c.locked(func() {
			if second.unreachable = false; second.failures != 10 {
				c.tb.Errorf("%d attempts in a second, want 10", second.failures)
			}
		})
		time.Sleep(time.Second)
		c.expectRequests(second, leaderAndISR, updateMetadata, updateMetadata)
	})
}

func TestOneRequestInFlightUntilItTimesOut(t *testing.T) {
	scenario(t, func(c *cluster) {
		_, second := c.pair()
		hold := make(chan struct{})
		c.locked(func() { second.hold = hold })
		c.createTopic("t", []int32{2})
		time.Sleep(4 * time.Second)
		c.locked(func() {
			if second.inFlight != 1 || second.failures != 1 {
				c.tb.Errorf("%d in flight after %d failures, want 1 and 1", second.inFlight, second.failures)
			}
		})
		close(hold)
		c.expectRequests(second, leaderAndISR, updateMetadata)
	}, func(s *controller.Settings) { s.RequestTimeout = 3 * time.Second })
}

func TestRequestsForAnEarlierLifeAreDropped(t *testing.T) {
	scenario(t, func(c *cluster) {
		_, second := c.pair()
		c.locked(func() { second.unreachable = true })
		c.createTopic("t", []int32{2})
		synctest.Wait()
		second.session.Expire()
		c.announce(second)
		synctest.Wait()
		c.locked(func() { second.unreachable = false })
		time.Sleep(time.Second)
		for _, req := range c.expectRequests(second, updateMetadata, leaderAndISR, updateMetadata) {
			if req, ok := req.(*kmsg.LeaderAndISRRequest); ok && req.BrokerEpoch != second.epoch {
				c.tb.Errorf("got epoch %d, want %d", req.BrokerEpoch, second.epoch)
			}
		}
	})
}

func TestNewAddressIsDialled(t *testing.T) {
	scenario(t, func(c *cluster) {
		_, second := c.pair()
		c.write(store.Set(znode.BrokerPath(2), registration(2, "moved").Encode(time.Now()), store.AnyVersion))
		c.expectRequests(second, updateMetadata)
		if !slices.Equal(second.hosts, []string{"host2", "moved"}) {
			c.tb.Errorf("dialled %q", second.hosts)
		}
	})
}

func TestBacklogIsReplacedByTheWholeState(t *testing.T) {
	scenario(t, func(c *cluster) {
		const topics = 600
		_, second := c.pair()
		c.createTopic("doomed", []int32{2})
		c.expectRequests(second, leaderAndISR, updateMetadata)
		c.locked(func() { second.unreachable = true })
		for i := range topics {
			c.createTopic(fmt.Sprint("t", i), []int32{2})
			if i == topics/2 {
				must(c.tb, znode.MarkForDeletion(c.tb.Context(), c.admin, "doomed")...)
			}
			time.Sleep(10 * time.Millisecond)
		}
		c.locked(func() { second.unreachable = false })
		time.Sleep(time.Second)
		received := c.expectRequests(second, leaderAndISR, updateMetadata, stopReplica, stopReplica, updateMetadata, leaderAndISR)
		if told := len(received[5].(*kmsg.LeaderAndISRRequest).TopicStates); told != topics {
			c.tb.Errorf("told of %d topics, want %d", told, topics)
		}
		c.expectLeader(second, "doomed", -2)
		c.expectLeader(second, fmt.Sprint("t", topics-1), 2)
	})
}
