package node

import (
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/millrace-broker/millrace/internal/store/znode"
	"github.com/millrace-broker/millrace/internal/vfs/memfs"
)

func startOnADiskThatIgnoresCase(t *testing.T) *testBroker {
	t.Helper()
	b := newBroker(t)
	b.disk = memfs.NewIgnoringCase()
	b.start()
	b.createTopic("orders", 1)
	mustProduce(t, b.connect(), "orders", 0, "kept")
	return b
}

func TestATopicInAnotherCaseIsRefusedOnlyWhereTheDiskIgnoresCase(t *testing.T) {
	specs := []kmsg.CreateTopicsRequestTopic{topicSpec("Orders", 1, 1), topicSpec("new", 1, 1), topicSpec("NEW", 1, 1)}
	created := createTopics(t, startOnADiskThatIgnoresCase(t).connect(), specs...)
	for i, want := range []error{kerr.InvalidTopicException, nil, kerr.InvalidTopicException} {
		wantCode(t, created[i].ErrorCode, want)
	}
	if message := deref(created[0].ErrorMessage); !strings.Contains(message, "ignores case") {
		t.Errorf("the refusal says %q", message)
	}

	b := newBroker(t)
	b.disk = memfs.New()
	b.start()
	for _, topic := range createTopics(t, b.connect(), specs...) {
		wantCode(t, topic.ErrorCode, nil)
	}
}

// A controller with another disk, or an earlier release, may have accepted it.
func TestAStoredTopicInAnotherCaseHarmsNoOther(t *testing.T) {
	b := startOnADiskThatIgnoresCase(t)
	must(t, znode.CreateTopics(t.Context(), b.store, []znode.NewTopic{{Name: "Orders", Replicas: [][]int32{{b.id}}}})[0].Err)
	b.awaitLog("ignores case")
	b.stop()
	b.start()
	if produce(t, b.connect(), "Orders", 0, plainBatch("mixed")).ErrorCode == 0 {
		t.Error("the second topic takes records")
	}
	deletion := &kmsg.DeleteTopicsRequest{TopicNames: []string{"Orders"}, TimeoutMillis: int32(testPatience.Milliseconds())}
	wantCode(t, ask[*kmsg.DeleteTopicsResponse](t, b.connect(), 5, deletion).Topics[0].ErrorCode, nil)
	b.stop()
	b.start()
	fetched := ask[*kmsg.FetchResponse](t, b.connect(), 12, fetchRequest("orders", 0))
	wantEqual(t, "records", valuesIn(t, fetched.Topics[0].Partitions[0].RecordBatches), []string{"kept"})
}
