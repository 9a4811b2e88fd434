package node

import (
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"
)

func TestAControlRequestThatItsRepeatOvertookIsNotObeyed(t *testing.T) {
	b := startBroker(t)
	b.createTopic("orders", 1)
	stop := func(topic string) *kmsg.StopReplicaRequest {
		return &kmsg.StopReplicaRequest{Version: 4, ControllerEpoch: 1, BrokerEpoch: b.epoch.Load(), Topics: []kmsg.StopReplicaRequestTopic{
			{Topic: topic, PartitionStates: []kmsg.StopReplicaRequestTopicPartitionState{{LeaderEpoch: -2, Delete: true}}},
		}}
	}
	givenUp, current := b.connect(), b.connect()
	wantCode(t, ask[*kmsg.StopReplicaResponse](t, givenUp, 4, stop("other")).ErrorCode, nil)
	wantCode(t, ask[*kmsg.StopReplicaResponse](t, current, 4, stop("other")).ErrorCode, nil)
	if resp, err := givenUp.Request(t.Context(), stop("orders")); err == nil {
		t.Errorf("got %+v, want the connection closed", resp)
	}
	mustProduce(t, current, "orders", 0, "still led")
	// Had it been the controller's live connection after all, the next one would be heard.
	wantCode(t, ask[*kmsg.StopReplicaResponse](t, givenUp, 4, stop("other")).ErrorCode, nil)
}
