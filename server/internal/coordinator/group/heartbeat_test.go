package group

import (
	"fmt"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/millrace-broker/millrace/internal/coordrecord"
	"github.com/millrace-broker/millrace/internal/kafka"
	"github.com/millrace-broker/millrace/server/internal/coordinator/group/classic"
	"github.com/millrace-broker/millrace/server/internal/coordinator/group/modern"
	"github.com/millrace-broker/millrace/server/internal/late"
	"github.com/millrace-broker/millrace/server/internal/metadata"
)

type anySender struct{}

func (anySender) Origin() late.Conn            { return late.Conn{} }
func (anySender) ReserveMatching(string) error { return nil }
func (anySender) SeesTopic(string) bool        { return true }

func (f *fixture) joinModern(member string, topics ...string) error {
	_, err := f.Beat(f.t.Context(), "g", &modern.Heartbeat{
		Kind: modern.Consumer, Caller: classic.Caller{MemberID: member}, Topics: topics, Owned: []kafka.PartitionID{},
	}, anySender{})
	return err
}

func (f *fixture) wantMembers(kind Type, members int) {
	f.t.Helper()
	if d, err := f.Describe("g"); err != nil || d.Type != kind || len(d.Members) != members {
		f.t.Fatalf("the group is of type %q with %d members (%v), want %q with %d", d.Type, len(d.Members), err, kind, members)
	}
}

func TestAConsumerGroupsOffsetsLastFromItsLastMember(t *testing.T) {
	run(t, func(f *fixture) {
		old := at(a0, 5)
		old.CommitTimeMs -= 2 * retention.Milliseconds()
		f.want(f.commit(nil, old), nil)
		f.want(f.joinModern("m", "a"), nil)
		time.Sleep(session + time.Second)
		f.reload()
		time.Sleep(retention - 2*time.Second)
		f.wantOffsets(5, -1)
		time.Sleep(2 * time.Minute)
		f.wantOffsets(-1, -1)
		f.wantMembers("", 0)
		if held := f.memberBytes.Load() + f.stateBytes.Load(); held != 0 {
			t.Errorf("%d bytes are still counted", held)
		}
	})
}

// Kafka 3.9 skips a consumer group's records, and never removes them.
func TestAClassicRecordFromKafka3SupersedesAConsumerGroup(t *testing.T) {
	run(t, func(f *fixture) {
		f.want(f.joinModern("m", "a"), nil)
		record, err := groupRecord("g", coordrecord.Group{ProtocolType: classic.ConsumerProtocol})
		f.want(err, nil)
		f.appendRecord(record.Key, record.Value)
		f.reload()
		f.wantMembers(Classic, 0)
		f.want(f.joinModern("n", "a"), nil)
		f.reload()
		f.wantMembers(Consumer, 1)
	})
}

func TestNoMemberIsAnsweredAheadOfTheLog(t *testing.T) {
	run(t, func(f *fixture) {
		log, err := f.log.Log(f.epoch)
		f.want(err, nil)
		tight := log.Config()
		tight.MaxBatchBytes = 500
		log.SetConfig(tight)
		f.want(f.joinModern("m", "a", strings.Repeat("x", 600)), kerr.CoordinatorNotAvailable)
		for n := range 5 { // their records must not overtake the one that is refused
			f.want(f.joinModern(fmt.Sprint(n), "a"), kerr.CoordinatorNotAvailable)
		}
		tight.MaxBatchBytes = 1000 // which takes several writes
		log.SetConfig(tight)
		time.Sleep(rewritePause)
		synctest.Wait()
		f.reload()
		f.wantMembers(Consumer, 6)
	})
}

// A broker that has just started can be made coordinator before it has heard of any topic.
func TestAClassicMemberIsNotAssignedFromBlankMetadata(t *testing.T) {
	run(t, func(f *fixture) {
		f.want(f.joinModern("m", "a"), nil)
		subscription := kmsg.ConsumerMemberMetadata{Topics: []string{"a"}}
		join := classic.Join{SeesTopic: anySender{}.SeesTopic, ProtocolType: classic.ConsumerProtocol, Profile: classic.Profile{
			Session: session, Rebalance: session, Protocols: []classic.Protocol{{Name: "range", Metadata: subscription.AppendTo(nil)}},
		}}
		joined := f.Join(f.t.Context(), "g", join)
		f.want(joined.Err, nil)
		join.MemberID = joined.MemberID

		f.opts.Metadata = metadata.NewCache()
		f.want(f.Sync(f.t.Context(), "g", classic.Sync{Caller: join.Caller, Generation: joined.Generation}).Err, kerr.RebalanceInProgress)
		f.want(f.Join(f.t.Context(), "g", join).Err, kerr.CoordinatorLoadInProgress)
	})
}
