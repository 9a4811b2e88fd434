package wire

import (
	"bytes"
	"errors"
	"math"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/millrace-broker/millrace/internal/kafka"
)

const newestProduce, newestFetch = 13, 18

var topicID = kafka.TopicID{1, 2, 3}

func wantEqual[T any](t *testing.T, version int16, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got, cmpopts.EquateEmpty()); diff != "" {
		t.Errorf("v%d (-kmsg +ours):\n%s", version, diff)
	}
}

func sampleProduce(version int16) *kmsg.ProduceRequest {
	req := &kmsg.ProduceRequest{Version: version, TransactionID: new("txn"), Acks: -1, TimeoutMillis: 5, Topics: []kmsg.ProduceRequestTopic{
		{Topic: "a", TopicID: topicID, Partitions: []kmsg.ProduceRequestTopicPartition{{Partition: 1, Records: []byte("one")}, {Partition: 2}}},
		{Topic: "empty"},
		{Topic: "b", Partitions: []kmsg.ProduceRequestTopicPartition{{Partition: 3, Records: make([]byte, 300)}}},
	}}
	req.Topics[0].Partitions[0].UnknownTags.Set(7, []byte("skipped"))
	return req
}

func sampleFetch(version int16) *kmsg.FetchRequest {
	req := &kmsg.FetchRequest{
		Version: version, ClusterID: new("cluster"), ReplicaID: 3, ReplicaState: kmsg.FetchRequestReplicaState{ID: 3, Epoch: 99},
		MaxWaitMillis: 1, MinBytes: 2, MaxBytes: 3, IsolationLevel: 1, SessionID: 4, SessionEpoch: 5, Rack: "east",
		ForgottenTopics: []kmsg.FetchRequestForgottenTopic{{Topic: "old", TopicID: topicID, Partitions: []int32{8, 9}}},
	}
	req.Topics = []kmsg.FetchRequestTopic{{Topic: "a", TopicID: topicID, Partitions: []kmsg.FetchRequestTopicPartition{
		{Partition: 1, CurrentLeaderEpoch: 2, FetchOffset: 3, LastFetchedEpoch: 4, LogStartOffset: 5, PartitionMaxBytes: 6, ReplicaDirectoryID: topicID},
		{Partition: 7},
	}}}
	return req
}

// agreeOnProduce checks our decoder against kmsg's on a body that kmsg accepts.
func agreeOnProduce(t *testing.T, body []byte, version int16) {
	t.Helper()
	var got ProduceRequest
	err := got.Decode(body, version, math.MaxInt)
	theirs := kmsg.ProduceRequest{Version: version}
	if theirs.ReadFrom(body) != nil {
		return
	}
	want := ProduceRequest{HasTransactionalID: theirs.TransactionID != nil, Acks: theirs.Acks, TimeoutMs: theirs.TimeoutMillis}
	if want.HasTransactionalID {
		want.TransactionalID = *theirs.TransactionID
	}
	for _, topic := range theirs.Topics {
		for _, p := range topic.Partitions {
			want.Partitions = append(want.Partitions, ProducePartition{kafka.Partition{Topic: topic.Topic, Index: p.Partition}, topic.TopicID, p.Records})
		}
	}
	wantEqual(t, version, err, nil)
	wantEqual(t, version, got, want)
}

func agreeOnFetch(t *testing.T, body []byte, version int16) {
	t.Helper()
	var got FetchRequest
	err := got.Decode(body, version, math.MaxInt)
	theirs := kmsg.FetchRequest{Version: version}
	if theirs.ReadFrom(body) != nil {
		return
	}
	want := FetchRequest{
		Version: version, ReplicaID: theirs.ReplicaID, ReplicaEpoch: -1, MaxWaitMs: theirs.MaxWaitMillis, MinBytes: theirs.MinBytes,
		MaxBytes: theirs.MaxBytes, ReadCommitted: theirs.IsolationLevel == 1, SessionID: theirs.SessionID, SessionEpoch: theirs.SessionEpoch, Rack: theirs.Rack,
	}
	if version >= firstFetchWithReplicaState {
		want.ReplicaID, want.ReplicaEpoch = theirs.ReplicaState.ID, theirs.ReplicaState.Epoch
	}
	for _, topic := range theirs.Topics {
		for _, p := range topic.Partitions {
			want.Partitions = append(want.Partitions, FetchPartition{
				FetchKey{topic.Topic, topic.TopicID, p.Partition},
				FetchPosition{p.FetchOffset, p.LogStartOffset, max(p.CurrentLeaderEpoch, -1), p.LastFetchedEpoch, p.PartitionMaxBytes},
			})
		}
	}
	for _, topic := range theirs.ForgottenTopics {
		for _, index := range topic.Partitions {
			want.Forgotten = append(want.Forgotten, FetchKey{topic.Topic, topic.TopicID, index})
		}
	}
	wantEqual(t, version, err, nil)
	wantEqual(t, version, got, want)
}

// The seeds hold every version, so these also run as ordinary tests.

func FuzzProduceRequest(f *testing.F) {
	for version := range uint8(newestProduce + 1) {
		f.Add(sampleProduce(int16(version)).AppendTo(nil), version)
	}
	f.Fuzz(func(t *testing.T, body []byte, version uint8) {
		agreeOnProduce(t, body, int16(version%(newestProduce+1)))
	})
}

func FuzzFetchRequest(f *testing.F) {
	for version := range uint8(newestFetch + 1) {
		f.Add(sampleFetch(int16(version)).AppendTo(nil), version)
	}
	f.Fuzz(func(t *testing.T, body []byte, version uint8) { agreeOnFetch(t, body, int16(version%(newestFetch+1))) })
}

func TestDecodersRefuseWhatIsCutShortOrTooWide(t *testing.T) {
	check := func(body []byte, decode func(body []byte, maxPartitions int) error) {
		t.Helper()
		for cut := range body {
			if err := decode(body[:cut], math.MaxInt); !errors.Is(err, ErrMalformed) {
				t.Fatalf("cut to %d of %d bytes: %v", cut, len(body), err)
			}
		}
		if err := decode(body, 1); !errors.Is(err, ErrTooManyPartitions) {
			t.Errorf("past the limit: %v", err)
		}
	}
	for version := range int16(newestProduce + 1) {
		check(sampleProduce(version).AppendTo(nil), func(body []byte, limit int) error { return new(ProduceRequest).Decode(body, version, limit) })
	}
	for version := range int16(newestFetch + 1) {
		check(sampleFetch(version).AppendTo(nil), func(body []byte, limit int) error { return new(FetchRequest).Decode(body, version, limit) })
	}
}

func TestProduceResponsesAreKmsgsByteForByte(t *testing.T) {
	ours := ProduceResponse{ThrottleMs: 9, Nodes: []Node{{2, "host", 9092, new("east")}}, Partitions: []ProduceResult{
		{Partition: kafka.Partition{Topic: "a", Index: 1}, TopicID: topicID, BaseOffset: 2, LogAppendTimeMs: 3, LogStartOffset: 4},
		{Partition: kafka.Partition{Topic: "a", Index: 2}, TopicID: topicID, ErrorCode: 87, RecordErrors: []RecordError{{5, "bad"}}, ErrorMessage: new("refused")},
		{Partition: kafka.Partition{Topic: "b"}, ErrorCode: 6, Leader: &Leader{2, 7}},
	}}
	for version := range int16(newestProduce + 1) {
		none := kmsg.NewProduceResponseTopicPartitionCurrentLeader()
		theirs := kmsg.ProduceResponse{Version: version, ThrottleMillis: 9, Topics: []kmsg.ProduceResponseTopic{
			{Topic: "a", TopicID: topicID, Partitions: []kmsg.ProduceResponseTopicPartition{
				{Partition: 1, BaseOffset: 2, LogAppendTime: 3, LogStartOffset: 4, CurrentLeader: none},
				{Partition: 2, ErrorCode: 87, ErrorMessage: new("refused"), CurrentLeader: none,
					ErrorRecords: []kmsg.ProduceResponseTopicPartitionErrorRecord{{RelativeOffset: 5, ErrorMessage: new("bad")}}},
			}},
			{Topic: "b", Partitions: []kmsg.ProduceResponseTopicPartition{{ErrorCode: 6, CurrentLeader: none}}},
		}}
		if version >= FirstProduceWithLeader {
			theirs.Topics[1].Partitions[0].CurrentLeader = kmsg.ProduceResponseTopicPartitionCurrentLeader{LeaderID: 2, LeaderEpoch: 7}
			theirs.Brokers = []kmsg.ProduceResponseBroker{{NodeID: 2, Host: "host", Port: 9092, Rack: new("east")}}
		}
		wantEqual(t, version, ours.AppendTo(nil, version), theirs.AppendTo(nil))
	}
}

func TestFetchResponsesAreKmsgsByteForByte(t *testing.T) {
	records := bytes.Repeat([]byte("r"), 300)
	ours := FetchResponse{ThrottleMs: 9, ErrorCode: 1, SessionID: 8, Nodes: []Node{{ID: 2, Host: "host", Port: 9092}}, Partitions: []FetchResult{
		{FetchKey: FetchKey{"a", topicID, 1}, HighWatermark: 2, LastStableOffset: 3, LogStartOffset: 4,
			Aborted: []AbortedTxn{{5, 6}}, PreferredReplica: 7, RecordsLen: len(records)},
		{FetchKey: FetchKey{"a", topicID, 2}, Aborted: []AbortedTxn{}, Diverging: &EpochEnd{3, 40}, Leader: &Leader{2, 7}},
		{FetchKey: FetchKey{Topic: "b"}, ErrorCode: 3},
	}}
	for version := range int16(newestFetch + 1) {
		var parts [3]kmsg.FetchResponseTopicPartition
		for i, p := range ours.Partitions {
			parts[i] = kmsg.NewFetchResponseTopicPartition()
			parts[i].Partition, parts[i].ErrorCode, parts[i].PreferredReadReplica = p.Index, p.ErrorCode, p.PreferredReplica
			parts[i].HighWatermark, parts[i].LastStableOffset, parts[i].LogStartOffset = p.HighWatermark, p.LastStableOffset, p.LogStartOffset
			parts[i].RecordBatches = records[:p.RecordsLen]
		}
		parts[0].AbortedTransactions = []kmsg.FetchResponseTopicPartitionAbortedTransaction{{ProducerID: 5, FirstOffset: 6}}
		parts[1].AbortedTransactions = []kmsg.FetchResponseTopicPartitionAbortedTransaction{}
		parts[1].DivergingEpoch = kmsg.FetchResponseTopicPartitionDivergingEpoch{Epoch: 3, EndOffset: 40}
		theirs := kmsg.FetchResponse{Version: version, ThrottleMillis: 9, ErrorCode: 1, SessionID: 8, Topics: []kmsg.FetchResponseTopic{
			{Topic: "a", TopicID: topicID, Partitions: parts[:2]}, {Topic: "b", Partitions: parts[2:]},
		}}
		if version >= FirstFetchWithLeader {
			parts[1].CurrentLeader = kmsg.FetchResponseTopicPartitionCurrentLeader{LeaderID: 2, LeaderEpoch: 7}
			theirs.Brokers = []kmsg.FetchResponseBroker{{NodeID: 2, Host: "host", Port: 9092}}
		}
		wantEqual(t, version, ours.AppendTo(nil, version, func(dst []byte, _ int) []byte { return append(dst, records...) }), theirs.AppendTo(nil))
	}
}

func FuzzHeader(f *testing.F) {
	formatter := kmsg.NewRequestFormatter(kmsg.FormatterClientID("client"))
	for _, req := range []kmsg.Request{sampleProduce(3), sampleProduce(9), &kmsg.ControlledShutdownRequest{}, &kmsg.ControlledShutdownRequest{Version: 3}} {
		frame := formatter.AppendRequest(nil, req, 42)[4:]
		header, body, err := ReadHeader(frame, req.IsFlexible())
		want := Header{kmsg.Key(req.Key()), req.GetVersion(), 42, "client"}
		if want.Key == kmsg.ControlledShutdown && want.Version == 0 {
			want.ClientID = ""
		}
		if err != nil || header != want || !bytes.Equal(body, req.AppendTo(nil)) {
			f.Errorf("got %+v and %v, want %+v", header, err, want)
		}
		f.Add(frame, req.IsFlexible())
	}
	f.Fuzz(func(t *testing.T, frame []byte, flexible bool) {
		if _, body, err := ReadHeader(frame, flexible); err == nil && !bytes.HasSuffix(frame, body) {
			t.Errorf("the body %x is not the end of the frame", body)
		}
	})
}

func TestStopReplicaV4HasKafkasFieldOrder(t *testing.T) {
	req := &kmsg.StopReplicaRequest{Version: 4, ControllerID: 1, ControllerEpoch: 5, BrokerEpoch: 2}
	// Controller id, KRaft flag, controller epoch, broker epoch, no topics, no tags.
	kafkas := []byte{0, 0, 0, 1, 0, 0, 0, 0, 5, 0, 0, 0, 0, 0, 0, 0, 2, 1, 0}
	body, err := AppendBody([]byte("head"), req)
	wantEqual(t, 4, err, nil)
	wantEqual(t, 4, body, append([]byte("head"), kafkas...))
	got := &kmsg.StopReplicaRequest{Version: 4}
	if err := ReadBody(got, kafkas); err != nil || got.ControllerEpoch != 5 || got.IsKRaftController {
		t.Errorf("read %+v, %v", got, err)
	}
}
