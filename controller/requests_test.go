package controller_test

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/millrace-broker/millrace/controller"
	"github.com/millrace-broker/millrace/internal/store"
	"github.com/millrace-broker/millrace/internal/store/znode"
)

// askAll makes each request of a broker, and returns the error codes by request.
func askAll(ctx context.Context, b *broker) map[string]int16 {
	elect := &kmsg.ElectLeadersRequest{Topics: []kmsg.ElectLeadersRequestTopic{{Topic: "t", Partitions: []int32{0}}}}
	return map[string]int16{
		"AlterPartition":      b.AlterPartition(ctx, &kmsg.AlterPartitionRequest{BrokerID: b.id, BrokerEpoch: b.epoch}).ErrorCode,
		"AllocateProducerIDs": b.AllocateProducerIDs(ctx, &kmsg.AllocateProducerIDsRequest{BrokerID: b.id, BrokerEpoch: b.epoch}).ErrorCode,
		"ElectLeaders":        b.ElectLeaders(ctx, elect).ErrorCode,
		"AlterReassignments":  b.AlterPartitionReassignments(ctx, &kmsg.AlterPartitionAssignmentsRequest{}).ErrorCode,
		"ListReassignments":   b.ListPartitionReassignments(ctx, &kmsg.ListPartitionReassignmentsRequest{}).ErrorCode,
		// Version 0 has no broker epoch.
		"ControlledShutdown": b.ControlledShutdown(ctx, &kmsg.ControlledShutdownRequest{BrokerID: b.id}).ErrorCode,
	}
}

func (c *cluster) expectCodes(codes map[string]int16, want int16) {
	c.tb.Helper()
	for request, code := range codes {
		if code != want {
			c.tb.Errorf("%s: got %v, want %v", request, kerr.ErrorForCode(code), kerr.ErrorForCode(want))
		}
	}
}

func TestOnlyTheControllerAnswers(t *testing.T) {
	scenario(t, func(c *cluster) {
		first := c.start(1)
		c.expectCodes(askAll(c.tb.Context(), first), 0)
		c.expectCodes(askAll(c.tb.Context(), c.start(2)), kerr.NotController.Code)
		first.Resign()
		c.expectCodes(askAll(c.tb.Context(), first), kerr.NotController.Code)
	})
}

// stalledStore never finishes the controller's writes.
type stalledStore struct{ store.Store }

func (s stalledStore) MultiEach(ctx context.Context, txns [][]store.Op) []store.Outcome {
	<-ctx.Done()
	return s.Store.MultiEach(ctx, txns)
}

func TestStalledStoreHoldsUpNeitherCallersNorClose(t *testing.T) {
	scenario(t, func(c *cluster) {
		b := c.register(1)
		c.stand(b, stalledStore{b.session})
		ctx, cancel := context.WithTimeout(c.tb.Context(), time.Second)
		defer cancel()
		c.expectCodes(askAll(ctx, b), kerr.RequestTimedOut.Code)
		time.AfterFunc(time.Second, b.Close)
		c.expectCodes(askAll(c.tb.Context(), b), kerr.NotController.Code)
	})
}

func TestControlledShutdownWaitsForTheNewLeaders(t *testing.T) {
	for name, test := range map[string]struct {
		answerAfter, wantWait time.Duration
		unreachable           bool
	}{
		"slow":        {answerAfter: time.Second, wantWait: time.Second},
		"hung":        {answerAfter: time.Minute, wantWait: 2 * time.Second},
		"unreachable": {unreachable: true},
	} {
		t.Run(name, func(t *testing.T) {
			scenario(t, func(c *cluster) {
				first, second := c.pair()
				c.createTopic("t", []int32{1, 2})
				synctest.Wait()
				hold := make(chan struct{})
				defer time.AfterFunc(test.answerAfter, func() { close(hold) }).Stop()
				c.locked(func() { second.hold, second.unreachable = hold, test.unreachable })
				began := time.Now()
				resp := first.ControlledShutdown(c.tb.Context(), &kmsg.ControlledShutdownRequest{Version: 3, BrokerID: 1, BrokerEpoch: first.epoch})
				if waited := time.Since(began); resp.Version != 3 || resp.ErrorCode != 0 || len(resp.PartitionsRemaining) > 0 || waited != test.wantWait {
					c.tb.Errorf("got %+v after %v", resp, waited)
				}
				c.expectLeader(first, "t", 2)
			})
		})
	}
}

// displace leaves broker 1 leading a partition that prefers broker 2, which is in sync.
func (c *cluster) displace() *broker {
	first, second := c.pair()
	c.createTopic("t", []int32{2, 1})
	synctest.Wait()
	c.stop(second)
	synctest.Wait() // A leader that is alone is told after a second write.
	c.register(2)
	resp := first.AlterPartition(c.tb.Context(), &kmsg.AlterPartitionRequest{
		BrokerID: 1, BrokerEpoch: first.epoch,
		Topics: []kmsg.AlterPartitionRequestTopic{{
			Topic: "t", Partitions: []kmsg.AlterPartitionRequestTopicPartition{{LeaderEpoch: 1, PartitionEpoch: 2, NewISR: []int32{1, 2}}},
		}},
	})
	must(c.tb, kerr.ErrorForCode(resp.Topics[0].Partitions[0].ErrorCode))
	synctest.Wait()
	c.expectLeader(first, "t", 1)
	return first
}

func TestAutomaticRebalance(t *testing.T) {
	scenario(t, func(c *cluster) {
		first := c.displace()
		time.Sleep(6 * time.Second)
		c.expectLeader(first, "t", 2)
	})
}

func TestElectLeadersIsVisibleOnReturn(t *testing.T) {
	scenario(t, func(c *cluster) {
		first := c.displace()
		time.Sleep(time.Hour)
		c.expectLeader(first, "t", 1)
		first.ElectLeaders(c.tb.Context(), &kmsg.ElectLeadersRequest{Version: 2})
		c.expectLeader(first, "t", 2)
	}, func(s *controller.Settings) { s.RebalanceInterval = 0 })
}

func TestUncleanElectionSettings(t *testing.T) {
	const key = "unclean.leader.election.enable"
	for _, test := range []struct {
		broker, topic string
		want          int32
	}{
		{"false", "", znode.NoLeader}, {"false", "TRUE", 3}, {"true", "", 3}, {"true", "false", znode.NoLeader},
	} {
		scenario(t, func(c *cluster) {
			c.setDefaults(key + "=" + test.broker)
			second := c.register(2)
			c.createTopic("t", []int32{2, 3})
			first := c.start(1)
			if test.topic != "" {
				must(c.tb, znode.SetConfig(c.tb.Context(), c.admin, znode.TopicEntity("t"), map[string]string{key: test.topic}))
			}
			synctest.Wait()
			c.register(3)
			c.stop(second)
			synctest.Wait()
			c.expectLeader(first, "t", test.want)
		})
	}
}

func TestDeleteTopicEnable(t *testing.T) {
	scenario(t, func(c *cluster) {
		c.createTopic("t", []int32{1})
		must(c.tb, znode.MarkForDeletion(c.tb.Context(), c.admin, "t")...)
		c.expectRequests(c.start(1), updateMetadata, leaderAndISR, updateMetadata)
		if marked, err := znode.MarkedForDeletion(c.tb.Context(), c.admin); err != nil || len(marked) > 0 {
			c.tb.Errorf("still marked: %v, %v", marked, err)
		}
	}, func(s *controller.Settings) { s.DeleteTopics = false })
}
