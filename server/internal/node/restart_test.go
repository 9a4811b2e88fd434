package node

import (
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/millrace-broker/millrace/internal/store/embedded"
	"github.com/millrace-broker/millrace/internal/store/znode"
)

// A restart is over before clients notice it, so they come back to their old coordinator.
// Told that their topics do not exist, some give up their transaction for good.
func TestABrokerThatKnowsNoTopicsYetSendsClientsToTheirCoordinator(t *testing.T) {
	b := newBroker(t, "broker.id=1", "zookeeper.connect=127.0.0.1:1", "controlled.shutdown.enable=false")
	b.tree = embedded.InMemory()
	t.Cleanup(func() { must(t, b.tree.Close()) })
	const silentController = 2
	_, _, err := znode.Elect(t.Context(), b.tree.Connect(), silentController)
	must(t, err)
	b.start()
	defer b.stop()
	// A new controller names the brokers first, and the topics in a later request.
	conn := b.connect()
	wantCode(t, ask[*kmsg.UpdateMetadataResponse](t, conn, 8, &kmsg.UpdateMetadataRequest{
		ControllerID: silentController, ControllerEpoch: 1, BrokerEpoch: b.epoch.Load(),
		LiveBrokers: []kmsg.UpdateMetadataRequestLiveBroker{{ID: 1}, {ID: silentController}},
	}).ErrorCode, nil)

	wantCode(t, ask[*kmsg.OffsetCommitResponse](t, conn, 9, &kmsg.OffsetCommitRequest{
		Group: "g", Topics: []kmsg.OffsetCommitRequestTopic{{Topic: "orders", Partitions: []kmsg.OffsetCommitRequestTopicPartition{{}}}},
	}).Topics[0].Partitions[0].ErrorCode, kerr.NotCoordinator)
	wantCode(t, ask[*kmsg.TxnOffsetCommitResponse](t, conn, 3, &kmsg.TxnOffsetCommitRequest{
		TransactionalID: "t", Group: "g",
		Topics: []kmsg.TxnOffsetCommitRequestTopic{{Topic: "orders", Partitions: []kmsg.TxnOffsetCommitRequestTopicPartition{{}}}},
	}).Topics[0].Partitions[0].ErrorCode, kerr.NotCoordinator)
	wantCode(t, ask[*kmsg.AddPartitionsToTxnResponse](t, conn, 3, &kmsg.AddPartitionsToTxnRequest{
		TransactionalID: "t", Topics: []kmsg.AddPartitionsToTxnRequestTopic{{Topic: "orders", Partitions: []int32{0}}},
	}).Topics[0].Partitions[0].ErrorCode, kerr.NotCoordinator)
}
