package node

import (
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"
)

func TestASessionTellsTheHighWatermarkAgainAfterATruncation(t *testing.T) {
	b := startBroker(t)
	b.createTopic("orders", 1)
	conn := b.connect()
	mustProduce(t, conn, "orders", 0, "a")
	fetch := func(session, epoch int32, offset int64) *kmsg.FetchResponse {
		req := fetchRequest("orders", offset)
		req.SessionID, req.SessionEpoch, req.Topics[0].Partitions[0].LastFetchedEpoch = session, epoch, 0
		return ask[*kmsg.FetchResponse](t, conn, 12, req)
	}
	diverged := fetch(0, 0, 5)
	wantEqual(t, "where to cut", diverged.Topics[0].Partitions[0].DivergingEpoch.EndOffset, 1)
	agreed := fetch(diverged.SessionID, 1, 1)
	if len(agreed.Topics) == 0 || agreed.Topics[0].Partitions[0].HighWatermark != 1 {
		t.Errorf("got %+v, want the high watermark, which is 1", agreed.Topics)
	}
}

func TestNoVersionOfFetchCarriesNullRecords(t *testing.T) {
	b := startBroker(t)
	b.createTopic("orders", 2)
	conn := b.connect()
	for version := range int16(19) {
		req := fetchRequest("orders", 0, 7, 0) // empty, out of range, unknown
		req.Topics[0].TopicID = b.cluster.Topic("orders").ID
		partitions := ask[*kmsg.FetchResponse](t, conn, version, req).Topics[0].Partitions
		wantEqual(t, "partitions", len(partitions), 3)
		for _, p := range partitions {
			if p.RecordBatches == nil || (p.ErrorCode == 0) != (p.Partition == 0) {
				t.Errorf("version %d: partition %d has error %d and records %#v", version, p.Partition, p.ErrorCode, p.RecordBatches)
			}
		}
	}
}
