package node

import (
	"fmt"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// offerOf returns the finalized features, the newest versions of Produce and EndTxn, and the epoch.
func offerOf(b *testBroker) (offer string, epoch int64) {
	b.t.Helper()
	conn := b.connect()
	defer conn.Close()
	resp := ask[*kmsg.ApiVersionsResponse](b.t, conn, 4, &kmsg.ApiVersionsRequest{ClientSoftwareName: "test", ClientSoftwareVersion: "1"})
	wantEqual(b.t, "supported features", len(resp.SupportedFeatures), len(resp.FinalizedFeatures))
	for _, feature := range resp.FinalizedFeatures {
		offer += fmt.Sprint(feature.Name, "=", feature.MaxVersionLevel, " ")
	}
	for _, api := range resp.ApiKeys {
		if key := kmsg.Key(api.ApiKey); key == kmsg.Produce || key == kmsg.EndTxn {
			offer += fmt.Sprint("v", api.MaxVersion)
		}
	}
	return offer, resp.FinalizedFeaturesEpoch
}

const (
	offerOfNothing    = "v11v4"
	offerOfGroups     = "group.version=1 share.version=1 v11v4"
	offerOfEverything = "group.version=1 share.version=1 transaction.version=2 v13v5"
)

func TestALoneBrokerOffersWhatItsSettingsAllow(t *testing.T) {
	for setting, want := range map[string]string{
		"millrace.transactions.v2.enable=auto":          offerOfEverything,
		"millrace.transactions.v2.enable=false":         offerOfGroups,
		"group.coordinator.rebalance.protocols=classic": "transaction.version=2 v13v5",
		"inter.broker.protocol.version=3.8":             offerOfNothing,
	} {
		got, _ := offerOf(startBroker(t, setting))
		wantEqual(t, setting, got, want)
	}
}

func TestAClusterOffersWhatEveryBrokerServes(t *testing.T) {
	brokers := startCluster(t, 2)
	brokers.createTopic("t", 1, 2)
	var last int64
	await := func(want string) {
		t.Helper()
		eventually(t, want+" at a higher epoch, from every broker", func() bool {
			first, epoch := offerOf(brokers[0])
			second, secondEpoch := offerOf(brokers[1])
			agreed := first == want && second == want && epoch == secondEpoch && epoch > last
			if agreed {
				last = epoch
			}
			return agreed
		})
	}
	await(offerOfGroups)
	brokers[0].restartWith(transactionsV2On)
	brokers[0].awaitLog("withholding a feature")
	brokers[1].restartWith(transactionsV2On)
	await(offerOfEverything)

	brokers[1].stop()
	brokers[0].restartWith()
	got, epoch := offerOf(brokers[0])
	wantEqual(t, "the first answer while a holder of replicas is down", fmt.Sprint(got, epoch), fmt.Sprint(offerOfEverything, last))

	brokers[1].settings = append(brokers[1].settings, "inter.broker.protocol.version=3.8")
	brokers[1].start()
	await(offerOfNothing)
}

// Kafka before 3.5 cannot load a partition of __consumer_offsets that has the records of such a group.
func TestNoGroupOfATypeThatIsNotOfferedIsMade(t *testing.T) {
	b := startGroupBroker(t, "inter.broker.protocol.version=3.4")
	m := b.consumerMember("m")
	wantCode(t, m.send(m.request("a")), kerr.UnsupportedVersion)
	join := &kmsg.ShareGroupHeartbeatRequest{GroupID: "g", MemberID: "m", SubscribedTopicNames: []string{"a"}}
	wantCode(t, ask[*kmsg.ShareGroupHeartbeatResponse](t, m.conn, 1, join).ErrorCode, kerr.UnsupportedVersion)
	alter := &kmsg.AlterShareGroupOffsetsRequest{GroupID: "g"}
	wantCode(t, ask[*kmsg.AlterShareGroupOffsetsResponse](t, m.conn, 0, alter).ErrorCode, kerr.UnsupportedVersion)
}
