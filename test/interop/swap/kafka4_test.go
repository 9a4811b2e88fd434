//go:build integration

package swap

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/millrace-broker/millrace/test/internal/harness"
)

const (
	transactionsV2Setting = "millrace.transactions.v2.enable"

	// Each of these is a topic of one partition, and the group or transactional id that works on it.
	eventsName, jobsName, ledgerName = "events", "jobs", "ledger"
)

// protocolUser is an application that takes up Kafka 4's protocols, and has to give them up again.
type protocolUser struct {
	*cluster
	ledger []string // committed
}

func TestKafka4sProtocolsComeAndGo(t *testing.T) {
	t.Parallel()
	settings := harness.BriskGroups()
	settings[transactionsV2Setting] = "true"
	settings["group.consumer.session.timeout.ms"], settings["group.consumer.max.session.timeout.ms"] = "600000", "600000"
	c := newCluster(t, harness.StartZooKeeper(t), settings)
	millrace.installOn(c.broker(2))
	millrace.installOn(c.broker(3))
	harness.StartAll(c.brokers...)
	for _, topic := range []string{eventsName, jobsName, ledgerName} {
		c.operator.createTopic(topic, 1, brokerCount, nil)
	}
	u := &protocolUser{cluster: c}
	u.work(false)
	c.wantNothingNew("a Kafka broker runs", c.brokers[1:])
	c.broker(1).Stop()
	c.wantNothingNew("a Kafka broker is down", c.brokers[1:])
	earlierRelease(t).installOn(c.broker(1))
	c.broker(1).Start()
	c.awaitHealth()
	c.wantNothingNew("the earlier release runs", c.brokers)

	c.replace(1, millrace)
	harness.AwaitKafka4Protocols(t, c.brokers, harness.AllKafka4Protocols)
	u.work(true)
	u.beginJobs()
	u.leaveTransactionOpen()
	u.leaveMemberBehind()

	// The way back, as the manual has it.
	c.broker(1).Settings[transactionsV2Setting] = "false"
	c.replace(1, millrace)
	harness.AwaitKafka4Protocols(t, c.brokers, harness.Kafka4Protocols{ConsumerGroups: true, ShareGroups: true})
	c.replace(1, kafka3)
	harness.AwaitKafka4Protocols(t, c.brokers[1:], harness.Kafka4Protocols{})
	c.replace(2, kafka3)
	c.replace(3, kafka3)
	u.work(false)

	c.broker(1).Settings[transactionsV2Setting] = "true"
	c.replace(1, millrace)
	c.replace(2, millrace)
	c.wantNothingNew("a broker that once announced them is still Kafka", c.brokers[:2])
	c.replace(3, millrace)
	harness.AwaitKafka4Protocols(t, c.brokers, harness.AllKafka4Protocols)
	u.work(true)
	u.finishJobs()
	for _, b := range c.brokers {
		if strings.Contains(b.Log(), "skipped records that cannot be read") {
			t.Errorf("broker %s has skipped records", b.Settings["broker.id"])
		}
	}
}

// wantNothingNew does not wait, since an offer that is made for a moment is taken up for good.
func (c *cluster) wantNothingNew(while string, brokers []*harness.Broker) {
	c.t.Helper()
	for _, b := range brokers {
		if err := b.Offers(patient(c.t), harness.Kafka4Protocols{}); err != nil {
			c.t.Fatalf("while %s: %v", while, err)
		}
	}
}

// work has new clients go on where the last ones stopped. They take the new protocols if those are offered.
func (u *protocolUser) work(wantNew bool) {
	u.t.Helper()
	u.readEvents(wantNew)
	u.transact(wantNew)
}

func (u *protocolUser) write(client *kgo.Client, topic string, values ...string) (last *kgo.Record) {
	u.t.Helper()
	for _, value := range values {
		last = &kgo.Record{Topic: topic, Value: []byte(value)}
		harness.Check(u.t, client.ProduceSync(patient(u.t), last).FirstErr())
	}
	return last
}

// readEvents has one member commit an event plainly, and its successor the next in a transaction.
func (u *protocolUser) readEvents(wantNew bool) {
	u.t.Helper()
	options := consumerOptions(eventsName, eventsName)
	if wantNew {
		options = append(options, kgo.ServerSideBalancer())
	}
	member := u.application.client(append(options, kgo.DisableAutoCommit())...)
	u.readEvent(member, wantNew)
	harness.Check(u.t, member.CommitUncommittedOffsets(patient(u.t)))
	member.Close()

	session, err := kgo.NewGroupTransactSession(slices.Concat(u.application.settings(), options, []kgo.Opt{kgo.TransactionalID(eventsName)})...)
	harness.Check(u.t, err)
	defer session.Close()
	u.readEvent(session.Client(), wantNew)
	harness.Check(u.t, session.Begin())
	if done, err := session.End(patient(u.t), kgo.TryCommit); !done {
		u.t.Fatalf("the transaction with the group's offset was aborted (%v)", err)
	}
}

// readEvent writes an event, which must be the first that the member gets.
func (u *protocolUser) readEvent(member *kgo.Client, wantNew bool) {
	u.t.Helper()
	producer := u.application.client()
	defer producer.Close()
	written := u.write(producer, eventsName, "event")
	fetches := member.PollFetches(patient(u.t))
	harness.Check(u.t, fetches.Err())
	if first := fetches.Records()[0]; first.Offset != written.Offset {
		u.t.Fatalf("the group goes on at offset %d, want %d", first.Offset, written.Offset)
	}
	u.operator.once("listing the groups", func(ctx context.Context, admin *kadm.Client) error {
		groups, err := admin.ListGroups(ctx)
		if got, listed := groups[eventsName]; !listed || strings.EqualFold(got.GroupType, "consumer") != wantNew {
			err = errors.Join(err, fmt.Errorf("the group is %+v", got))
		}
		return err
	})
}

// transact commits, aborts and commits. Only under version 2 does that change the producer's epoch.
func (u *protocolUser) transact(wantV2 bool) {
	u.t.Helper()
	client := u.application.client(kgo.TransactionalID(ledgerName))
	defer client.Close()
	var epochs []int16
	for _, end := range []kgo.TransactionEndTry{kgo.TryCommit, kgo.TryAbort, kgo.TryCommit} {
		value := fmt.Sprintf("entry %d, committed: %v", len(u.ledger), end)
		harness.Check(u.t, client.BeginTransaction())
		epochs = append(epochs, u.write(client, ledgerName, value).ProducerEpoch)
		harness.Check(u.t, client.EndTransaction(patient(u.t), end))
		if end == kgo.TryCommit {
			u.ledger = append(u.ledger, value)
		}
	}
	if (epochs[1] > epochs[0]) != wantV2 {
		u.t.Errorf("the transactions had epochs %v; want version 2: %v", epochs, wantV2)
	}
	u.operator.awaitValues(ledgerName, 0, u.ledger)
}

// leaveTransactionOpen leaves it to the next producer's coordinator to abort.
func (u *protocolUser) leaveTransactionOpen() {
	u.t.Helper()
	client := u.application.client(kgo.TransactionalID(ledgerName), kgo.TransactionTimeout(longestTransaction))
	defer client.Close()
	harness.Check(u.t, client.BeginTransaction())
	u.write(client, ledgerName, "abandoned")
}

// leaveMemberBehind is a consumer that crashes. Kafka keeps its records, and if they counted on
// the way forward it would hold the partition for the rest of its long session.
func (u *protocolUser) leaveMemberBehind() {
	u.t.Helper()
	beat := kmsg.NewPtrConsumerGroupHeartbeatRequest()
	beat.Group, beat.MemberID, beat.SubscribedTopicNames = eventsName, "crashed", []string{eventsName}
	beat.RebalanceTimeoutMillis, beat.Topics = 600000, []kmsg.ConsumerGroupHeartbeatRequestTopic{}
	u.application.eventually("a member's assignment", func(ctx context.Context, client *kgo.Client) error {
		resp, err := beat.RequestWith(ctx, client)
		if err == nil && (resp.Assignment == nil || len(resp.Assignment.Topics) == 0) {
			err = fmt.Errorf("the answer is %+v", resp)
		}
		return err
	})
}

func (u *protocolUser) shareConsumer() *kgo.Client {
	return u.application.client(kgo.ShareGroup(jobsName), kgo.ConsumeTopics(jobsName), kgo.FetchMaxWait(pace))
}

// beginJobs accepts the even ones of six.
func (u *protocolUser) beginJobs() {
	u.t.Helper()
	harness.ReadSharesFromTheStart(u.t, u.brokers, jobsName)
	u.write(u.application.client(), jobsName, slices.Repeat([]string{"job"}, 6)...)
	harness.WorkShare(u.t, u.shareConsumer(), 6, func(offset int64) kgo.AckStatus {
		if offset%2 == 0 {
			return kgo.AckAccept
		}
		return kgo.AckRelease
	})
}

func (u *protocolUser) finishJobs() {
	u.t.Helper()
	got := harness.WorkShare(u.t, u.shareConsumer(), 3, func(int64) kgo.AckStatus { return kgo.AckAccept })
	if slices.Sort(got); !slices.Equal(got, []int64{1, 3, 5}) {
		u.t.Errorf("the share group gets offsets %v, want those that it had released", got)
	}
}
