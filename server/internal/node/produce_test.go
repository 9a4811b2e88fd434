package node

import (
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"io"
	"net"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/millrace-broker/millrace/segment/batch"
)

// rawConn sends bytes as they are, and reads responses in order.
type rawConn struct {
	net.Conn
	t *testing.T
}

func (b *testBroker) dial(t *testing.T) rawConn {
	t.Helper()
	conn, err := net.Dial("tcp", b.Addr())
	must(t, err)
	t.Cleanup(func() { _ = conn.Close() })
	must(t, conn.SetDeadline(time.Now().Add(testPatience)))
	return rawConn{conn, t}
}

// framed returns requests end to end, with correlation ids from 0.
func framed(requests ...kmsg.Request) (frames []byte) {
	for i, req := range requests {
		frames = kmsg.NewRequestFormatter().AppendRequest(frames, req, int32(i))
	}
	return frames
}

func (c rawConn) send(data []byte) {
	c.t.Helper()
	_, err := c.Write(data)
	must(c.t, err)
}

func (c rawConn) receive(correlationID int32, into kmsg.Response) {
	c.t.Helper()
	var size [4]byte
	_, err := io.ReadFull(c, size[:])
	must(c.t, err)
	frame := make([]byte, binary.BigEndian.Uint32(size[:]))
	_, err = io.ReadFull(c, frame)
	must(c.t, err)
	wantEqual(c.t, "correlation id", int32(binary.BigEndian.Uint32(frame)), correlationID)
	if frame = frame[4:]; into.IsFlexible() && into.Key() != kmsg.ApiVersions.Int16() {
		frame = frame[1:]
	}
	must(c.t, into.ReadFrom(frame))
}

func (c rawConn) wantClosed() {
	c.t.Helper()
	n, err := c.Read(make([]byte, 1))
	if netErr, ok := err.(net.Error); n > 0 || (ok && netErr.Timeout()) { //nolint:errorlint // straight from the socket
		c.t.Fatalf("the connection is still open: read %d bytes, %v", n, err)
	}
}

func legacyMessage(magic int8, value string) []byte {
	message := []byte{byte(magic), 0}
	if magic == 1 {
		message = binary.BigEndian.AppendUint64(message, testTimestamp)
	}
	message = binary.BigEndian.AppendUint32(message, 0xffffffff)
	message = append(binary.BigEndian.AppendUint32(message, uint32(len(value))), value...)
	entry := binary.BigEndian.AppendUint32(make([]byte, 8), uint32(4+len(message)))
	return append(binary.BigEndian.AppendUint32(entry, crc32.ChecksumIEEE(message)), message...)
}

func TestEveryVersionOfProduceReachesEveryVersionOfFetch(t *testing.T) {
	b := startBroker(t)
	b.createTopic("orders", 1)
	conn := b.connect()
	var want []string
	for version := range int16(12) {
		value := fmt.Sprint("v", version)
		records := []byte(plainBatch(value))
		if version < 3 {
			records = legacyMessage(int8(version/2), value)
		}
		result := ask[*kmsg.ProduceResponse](t, conn, version, produceRequest("orders", 0, -1, records)).Topics[0].Partitions[0]
		wantCode(t, result.ErrorCode, nil)
		wantEqual(t, "offset", result.BaseOffset, int64(version))
		want = append(want, value)
	}
	for version := range int16(19) {
		req := fetchRequest("orders", 2)
		req.Topics[0].TopicID = b.cluster.Topic("orders").ID
		result := ask[*kmsg.FetchResponse](t, conn, version, req).Topics[0].Partitions[0]
		wantCode(t, result.ErrorCode, nil)
		wantEqual(t, "high watermark", result.HighWatermark, 12)
		wantEqual(t, fmt.Sprint("records at v", version), valuesIn(t, result.RecordBatches), want[2:])
		wantEqual(t, "magic", batch.Batch(result.RecordBatches).Magic(), int8(min(version/2, 2)))
	}
}

func TestAClientReadsBackWhatItWroteUnderEachCodec(t *testing.T) {
	b := startBroker(t, "log.segment.bytes=100000")
	for codec, option := range map[batch.Codec]kgo.CompressionCodec{
		batch.None: kgo.NoCompression(), batch.Gzip: kgo.GzipCompression(), batch.Snappy: kgo.SnappyCompression(),
		batch.LZ4: kgo.Lz4Compression(), batch.Zstd: kgo.ZstdCompression(),
	} {
		topic := codec.String()
		b.createTopic(topic, 1)
		client := b.client(kgo.ProducerBatchCompression(option), kgo.ProducerBatchMaxBytes(50000), kgo.ConsumeTopics(topic))
		var records []*kgo.Record
		for i := range 3000 {
			records = append(records, &kgo.Record{Topic: topic, Value: fmt.Appendf(nil, "%d %s", i, strings.Repeat("text ", 40))})
		}
		must(t, client.ProduceSync(t.Context(), records...).FirstErr())
		for i, got := range consume(t, client, len(records)) {
			if got.Offset != int64(i) || string(got.Value) != string(records[i].Value) || got.Attrs.CompressionType() != uint8(codec) {
				t.Fatalf("%s: record %d is %q at %d under codec %d", topic, i, got.Value, got.Offset, got.Attrs.CompressionType())
			}
		}
	}
}

func TestTopicSettingsShapeWhatIsStored(t *testing.T) {
	b := startBroker(t)
	b.createTopic("stamped", 1, "compression.type=zstd", "message.timestamp.type=LogAppendTime")
	conn := b.connect()
	result := produce(t, conn, "stamped", 0, plainBatch("a"))
	stored := batch.Batch(ask[*kmsg.FetchResponse](t, conn, 12, fetchRequest("stamped", 0)).Topics[0].Partitions[0].RecordBatches)
	if stored.Codec() != batch.Zstd || !stored.IsLogAppendTime() || stored.MaxTimestamp() != result.LogAppendTime {
		t.Errorf("stored under %v with time %d; the producer was told %d", stored.Codec(), stored.MaxTimestamp(), result.LogAppendTime)
	}
	old := ask[*kmsg.FetchResponse](t, conn, 9, fetchRequest("stamped", 0))
	wantCode(t, old.Topics[0].Partitions[0].ErrorCode, kerr.UnsupportedCompressionType)
}

func TestProduceRefusals(t *testing.T) {
	b := startBroker(t, "millrace.max.decompressed.bytes=1048576")
	b.createTopic("orders", 1, "max.message.bytes=20000")
	b.createTopic("__transaction_state", 3)
	corrupt := plainBatch("value")
	corrupt[len(corrupt)-2] ^= 1
	conn := b.connect()
	for _, test := range []struct {
		name    string
		version int16
		req     *kmsg.ProduceRequest
		want    *kerr.Error
		log     string
	}{
		{"bad CRC", 11, produceRequest("orders", 0, 1, corrupt), kerr.CorruptMessage, "CRC"},
		{"bomb", 11, produceRequest("orders", 0, 1, batchOf(batch.Builder{Codec: batch.Zstd}, strings.Repeat("0", 8<<20))), kerr.MessageTooLarge, "expand beyond the limit"},
		{"too large", 11, produceRequest("orders", 0, 1, plainBatch(strings.Repeat("0", 20000))), kerr.MessageTooLarge, "20000"},
		{"no records", 11, produceRequest("orders", 0, 1, nil), kerr.InvalidRecord, "no whole batch"},
		{"two batches", 11, produceRequest("orders", 0, 1, slices.Concat(plainBatch("a"), plainBatch("b"))), kerr.InvalidRecord, "one batch"},
		{"old magic", 3, produceRequest("orders", 0, 1, legacyMessage(1, "a")), kerr.InvalidRecord, "magic 1"},
		{"early zstd", 6, produceRequest("orders", 0, 1, batchOf(batch.Builder{Codec: batch.Zstd}, "a")), kerr.UnsupportedCompressionType, "zstd"},
		{"acks", 11, produceRequest("orders", 0, 2, plainBatch("a")), kerr.InvalidRequiredAcks, ""},
		{"unknown topic", 11, produceRequest("nothing", 0, 1, plainBatch("a")), kerr.UnknownTopicOrPartition, ""},
		{"unknown partition", 11, produceRequest("orders", 1, 1, plainBatch("a")), kerr.UnknownTopicOrPartition, ""},
		{"internal topic", 11, produceRequest("__transaction_state", 0, 1, plainBatch("a")), kerr.InvalidTopicException, ""},
	} {
		t.Run(test.name, func(t *testing.T) {
			result := ask[*kmsg.ProduceResponse](t, conn, test.version, test.req).Topics[0].Partitions[0]
			wantCode(t, result.ErrorCode, test.want)
			wantEqual(t, "offset", result.BaseOffset, -1)
			if !strings.Contains(strings.Join(logged(b, `(refused records.*)`), ""), test.log) {
				t.Errorf("no log line holds %q", test.log)
			}
		})
	}
	wantEqual(t, "first offset after the refusals", produce(t, conn, "orders", 0, plainBatch("a")).BaseOffset, 0)
}

func TestARetriedBatchIsWrittenOnceEvenAcrossACrash(t *testing.T) {
	b := startBroker(t)
	b.createTopic("orders", 1)
	send := func(epoch int16, sequence int32) kmsg.ProduceResponseTopicPartition {
		records := batchOf(batch.Builder{Producer: &batch.Producer{ID: 7, Epoch: epoch, BaseSequence: sequence}}, "a", "b")
		return produce(t, b.connect(), "orders", 0, records)
	}
	offsets := []int64{send(1, 0).BaseOffset, send(1, 2).BaseOffset, send(1, 0).BaseOffset}
	b.crash()
	b.start()
	wantEqual(t, "offsets", append(offsets, send(1, 2).BaseOffset, send(1, 4).BaseOffset), []int64{0, 2, 0, 2, 4})
	wantCode(t, send(1, 9).ErrorCode, kerr.OutOfOrderSequenceNumber)
	wantCode(t, send(0, 6).ErrorCode, kerr.InvalidProducerEpoch)
}

func TestPipelinedRequestsAreAnsweredInOrder(t *testing.T) {
	b := startBroker(t, "millrace.max.inflight.requests=3")
	b.createTopic("quick", 1)
	b.createTopic("synced", 1, "flush.messages=1") // its replies are parked
	var requests []kmsg.Request
	for i := range 200 {
		requests = append(requests, produceRequest([]string{"quick", "synced"}[i/3%2], 0, []int16{1, -1, 0, 1}[i%4], plainBatch("x")))
		if i%50 == 49 {
			requests = append(requests, fetchRequest("synced", 0))
		}
	}
	conn := b.dial(t)
	conn.send(framed(requests...))

	written := map[string]int64{}
	for i, req := range requests {
		switch req := req.(type) {
		case *kmsg.ProduceRequest:
			topic := req.Topics[0].Topic
			if resp := (&kmsg.ProduceResponse{Version: req.Version}); req.Acks != 0 {
				conn.receive(int32(i), resp)
				wantEqual(t, "offset", resp.Topics[0].Partitions[0].BaseOffset, written[topic])
			}
			written[topic]++
		case *kmsg.FetchRequest:
			resp := &kmsg.FetchResponse{Version: req.Version}
			conn.receive(int32(i), resp)
			wantEqual(t, "what a fetch sees of the produces before it", resp.Topics[0].Partitions[0].HighWatermark, written["synced"])
		}
	}
}

func TestAFailedProduceWithoutAcksEndsTheConnection(t *testing.T) {
	b := startBroker(t)
	conn := b.dial(t)
	conn.send(framed(produceRequest("nothing", 0, 0, plainBatch("a"))))
	conn.wantClosed()
	b.awaitLog("produce with acks=0 failed")
}
