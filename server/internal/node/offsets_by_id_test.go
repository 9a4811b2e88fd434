package node

import (
	"fmt"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/millrace-broker/millrace/internal/coordrecord"
	"github.com/millrace-broker/millrace/internal/kafka"
	"github.com/millrace-broker/millrace/server/internal/coordinator/group"
)

func (g *groupClient) commitByID(id kafka.TopicID, offset int64) (errorCode int16) {
	g.tb.Helper()
	req := g.commitRequest("", offset)
	req.Topics[0].TopicID = id
	answer := ask[*kmsg.OffsetCommitResponse](g.tb, g.conn, 10, req).Topics[0]
	wantEqual(g.tb, "the id in the answer", answer.TopicID, id)
	return answer.Partitions[0].ErrorCode
}

// offsetsByID asks for partition 0 of each topic, or with none for all.
func (g *groupClient) offsetsByID(ids ...kafka.TopicID) map[kafka.TopicID]string {
	g.tb.Helper()
	asked := kmsg.OffsetFetchRequestGroup{Group: g.group, MemberEpoch: -1}
	for _, id := range ids {
		asked.Topics = append(asked.Topics, kmsg.OffsetFetchRequestGroupTopic{TopicID: id, Partitions: []int32{0}})
	}
	answer := ask[*kmsg.OffsetFetchResponse](g.tb, g.conn, 10, &kmsg.OffsetFetchRequest{Groups: []kmsg.OffsetFetchRequestGroup{asked}}).Groups[0]
	wantCode(g.tb, answer.ErrorCode, nil)
	got := map[kafka.TopicID]string{}
	for _, topic := range answer.Topics {
		for _, p := range topic.Partitions {
			got[topic.TopicID] += fmt.Sprint(p.Offset, " ", p.ErrorCode)
		}
	}
	return got
}

var noSuchID = fmt.Sprint("-1 ", kerr.UnknownTopicID.Code)

func TestOffsetsByIDAndByNameAreTheSame(t *testing.T) {
	broker := startGroupBroker(t)
	g, a, b := broker.groupClient("g"), broker.cluster.Topic("a").ID, broker.cluster.Topic("b").ID
	wantCode(t, g.commitByID(a, 5), nil)
	wantCode(t, g.commitByID(kafka.TopicID{1}, 6), kerr.UnknownTopicID)
	wantCode(t, g.commitByID(kafka.TopicID{}, 6), kerr.UnknownTopicID)
	wantEqual(t, "named", g.offsetsByID(a, b, kafka.TopicID{1}, kafka.TopicID{}, a),
		map[kafka.TopicID]string{a: "5 0", b: "-1 0", {1}: noSuchID, {}: noSuchID})
	wantEqual(t, "only unknown ids", g.offsetsByID(kafka.TopicID{1}), map[kafka.TopicID]string{{1}: noSuchID})
	g.commit("b", 7)
	broker.reloadGroups()
	g.wantOffsets(false, "a-0=5", "b-0=7")
	wantEqual(t, "all", g.offsetsByID(), map[kafka.TopicID]string{a: "5 0", b: "7 0"})
}

func TestOffsetsStoredWithoutAnIDAreListedWithOne(t *testing.T) {
	b := startGroupBroker(t, "inter.broker.protocol.version=3.4")
	g, id := b.groupClient("g"), b.cluster.Topic("a").ID
	wantCode(t, g.commitByID(id, 5), nil)
	b.reloadGroups()
	wantEqual(t, "all", g.offsetsByID(), map[kafka.TopicID]string{id: "5 0"})
}

func TestAnEarlierTopicsIDReachesNoOffsetOfALaterOne(t *testing.T) {
	b := startGroupBroker(t)
	g, earlier := b.groupClient("g"), b.cluster.Topic("a").ID
	wantCode(t, g.commitByID(earlier, 5), nil)
	b.recreate("a")
	later := b.cluster.Topic("a").ID
	wantCode(t, g.commitByID(earlier, 6), kerr.UnknownTopicID)
	wantEqual(t, "at first", g.offsetsByID(earlier, later), map[kafka.TopicID]string{earlier: noSuchID, later: "-1 0"})
	wantCode(t, g.commitByID(later, 1), nil)

	// The topic is replaced after the handler has found its name.
	overtaken := []group.Offset{{Partition: kafka.Partition{Topic: "a"}, Offset: coordrecord.Offset{Offset: 7, TopicID: earlier}}}
	b.groups.Commit(t.Context(), group.Commit{Group: "g", Generation: -1, Offsets: overtaken})
	wantEqual(t, "an overtaken commit", fmt.Sprint(overtaken[0].Err), kerr.UnknownTopicID.Error())
	wantEqual(t, "in the end", g.offsetsByID(earlier, later), map[kafka.TopicID]string{earlier: noSuchID, later: "1 0"})

	// The offset is of the topic in the store, and the cache has another under that name.
	b.cluster.Update(&kmsg.UpdateMetadataRequest{Version: 8, ControllerID: b.id, TopicStates: []kmsg.UpdateMetadataRequestTopicState{
		{Topic: "a", TopicID: earlier, PartitionStates: make([]kmsg.UpdateMetadataRequestTopicPartition, 1)},
	}})
	wantEqual(t, "with a stale cache", g.offsetsByID(earlier), map[kafka.TopicID]string{earlier: noSuchID})
}
