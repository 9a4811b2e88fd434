package node

import (
	"encoding/binary"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/millrace-broker/millrace/engine"
	"github.com/millrace-broker/millrace/segment/batch"
)

func sequencedBatch(sequence int32) batch.Batch {
	return batchOf(batch.Builder{Producer: &batch.Producer{ID: 7, BaseSequence: sequence}}, fmt.Sprint(sequence))
}

// wantOffset sends a sequencedBatch to partition 0 of txnTopic. The offset that goes with an error is -1.
func wantOffset(t *testing.T, b *testBroker, sequence int32, offset int64, err error) {
	t.Helper()
	result := produce(t, b.connect(), txnTopic, 0, sequencedBatch(sequence))
	wantCode(t, result.ErrorCode, err)
	wantEqual(t, fmt.Sprint("offset of sequence ", sequence), result.BaseOffset, offset)
}

func TestANewLeaderKnowsTheLastFiveBatchesOfAProducer(t *testing.T) {
	_, p := startTxnCluster(t, 3)
	mustProduce(t, p.leader(0).connect(), txnTopic, 0, "another's")
	for sequence := range int32(6) {
		wantOffset(t, p.leader(0), sequence, int64(sequence)+1, nil)
	}
	p.leader(0).crash()
	wantOffset(t, p.leader(0), 0, -1, kerr.OutOfOrderSequenceNumber)
	for sequence := int32(1); sequence <= 6; sequence++ {
		wantOffset(t, p.leader(0), sequence, int64(sequence)+1, nil)
	}
	p.wantCommitted(0, "another's", "0", "1", "2", "3", "4", "5", "6")
}

func TestAProducerIsRememberedAfterRetentionTookItsRecords(t *testing.T) {
	b := startBroker(t)
	b.createTopic(txnTopic, 1, "segment.bytes=100", "retention.bytes=1")
	wantOffset(t, b, 0, 0, nil)
	for range 3 {
		mustProduce(t, b.connect(), txnTopic, 0, "another's")
	}
	eventually(t, "retention", func() bool {
		must(t, b.scheduler.RunNow(engine.TaskRetention))
		return ask[*kmsg.FetchResponse](t, b.connect(), 12, fetchRequest(txnTopic, 0)).Topics[0].Partitions[0].ErrorCode == kerr.OffsetOutOfRange.Code
	})
	b.crash()
	b.start()
	wantOffset(t, b, 0, 0, nil)
	wantOffset(t, b, 2, -1, kerr.OutOfOrderSequenceNumber)
	wantOffset(t, b, 1, 4, nil)
}

func TestAProducerIsRememberedAfterCompactionTookItsRecords(t *testing.T) {
	b := startBroker(t)
	b.createTopic(txnTopic, 1, "segment.bytes=300", "cleanup.policy=compact", "min.cleanable.dirty.ratio=0")
	wantOffset(t, b, 0, 0, nil)
	for range 8 {
		mustProduce(t, b.connect(), txnTopic, 0, "of the same key")
	}
	eventually(t, "an empty batch in place of the producer's", func() bool {
		must(t, b.scheduler.RunNow(engine.TaskCompaction))
		var r engine.Range
		defer r.Release()
		must(t, b.engine.TopicLogs(txnTopic)[0].Read(0, engine.ReadOptions{AtLeastOne: true, Isolation: engine.ReadToEnd}, &r))
		for first, err := range r.Batches() { // as a follower reads: consumers are not sent empty batches
			return err == nil && first.ProducerID() == 7 && first.Count() == 0
		}
		return false
	})
	// A new replica has no snapshots, and learns the producers from the log alone.
	b.crash()
	snapshots, err := filepath.Glob(filepath.Join(b.dir, txnTopic+"-0", "*.snapshot"))
	must(t, err)
	for _, path := range snapshots {
		must(t, os.Remove(path))
	}
	b.start()
	wantOffset(t, b, 0, 0, nil)
	wantOffset(t, b, 2, -1, kerr.OutOfOrderSequenceNumber)
	wantOffset(t, b, 1, 9, nil)
}

func TestAFailedAppendLeavesNoTraceInTheProducersState(t *testing.T) {
	// With all of the disk in reserve, a batch passes its producer's checks and then cannot be written.
	b, p := startTxnBroker(t, "millrace.log.dir.reserve.bytes=1000000000000000")
	p.add(0)
	for range 2 {
		wantOffset(t, b, 0, -1, kerr.KafkaStorageError)
		wantCode(t, p.trySend(11, 0, "kept"), kerr.KafkaStorageError)
	}
	wantEqual(t, "producers", producersOf(b), nil)
	b.stop()
	b.settings = nil
	b.start()
	wantOffset(t, b, 0, 0, nil)
	p.write(0, "kept")
	p.commit()
	p.wantCommitted(0, "0", "kept")
}

func TestEveryWriteOfARequestGetsAnErrorOrItsOwnOffset(t *testing.T) {
	b, p := startTxnBroker(t)
	p.add(0)
	stranger := *p
	stranger.id++
	damaged := p.request(0, 1, "damaged")
	records := damaged.Topics[0].Partitions[0].Records
	records[len(records)-2]++
	req := p.request(0, 0, "first")
	for _, part := range []*kmsg.ProduceRequest{
		p.request(1, 0, "not added"), p.request(9, 0, "nowhere"), p.request(0, 5, "too early"), damaged,
		stranger.request(0, 0, "another's"), produceRequest(txnTopic, 0, -1, nil), p.request(0, 1, "second"), p.request(0, 1, "second"),
	} {
		req.Topics[0].Partitions = append(req.Topics[0].Partitions, part.Topics[0].Partitions...)
	}
	var got []string
	for _, result := range ask[*kmsg.ProduceResponse](t, b.connect(), 11, req).Topics[0].Partitions {
		line := fmt.Sprint(result.BaseOffset)
		if result.ErrorCode != 0 {
			line += " " + kerr.TypedErrorForCode(result.ErrorCode).Message
		}
		got = append(got, line)
	}
	wantEqual(t, "results", got, []string{
		"0", "-1 TRANSACTION_ABORTABLE", "-1 UNKNOWN_TOPIC_OR_PARTITION", "-1 OUT_OF_ORDER_SEQUENCE_NUMBER", "-1 CORRUPT_MESSAGE",
		"-1 INVALID_PRODUCER_ID_MAPPING", "-1 INVALID_RECORD", "1", "1",
	})
	p.commit()
	p.wantCommitted(0, "first", "second")
}

// BenchmarkProduceInAnOpenTransaction shows that verification costs no allocation after the first write.
func BenchmarkProduceInAnOpenTransaction(b *testing.B) {
	broker, p := startTxnBroker(b)
	p.write(0, "first")
	frames := make([][]byte, b.N+1)
	for i := range frames {
		frames[i] = framed(p.request(0, int32(i+1), "value"))
	}
	conn, err := net.Dial("tcp", broker.Addr())
	must(b, err)
	b.Cleanup(func() { _ = conn.Close() })
	reply := make([]byte, 1024)
	b.ReportAllocs()
	b.ResetTimer()
	for _, frame := range frames {
		if _, err = conn.Write(frame); err == nil {
			_, err = io.ReadFull(conn, reply[:4])
		}
		if err == nil {
			_, err = io.ReadFull(conn, reply[:binary.BigEndian.Uint32(reply)])
		}
		must(b, err)
	}
	b.StopTimer()
	wantEqual(b, "last sequence", producersOf(broker)[0].LastSequence, int32(len(frames)))
}
