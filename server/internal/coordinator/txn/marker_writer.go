package txn

import (
	"context"
	"log/slog"
	"slices"
	"time"

	"github.com/millrace-broker/millrace/internal/kafka"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/millrace-broker/millrace/internal/ratelog"
	"github.com/millrace-broker/millrace/segment/batch"
	"github.com/millrace-broker/millrace/server/internal/errcode"
	"github.com/millrace-broker/millrace/server/internal/late"
	"github.com/millrace-broker/millrace/server/internal/metadata"
	"github.com/millrace-broker/millrace/server/internal/replica"
)

// expectedMarkerCodes are those that Kafka's coordinator handles. After any other it never finishes the transaction.
var expectedMarkerCodes = []int16{
	0, kerr.UnknownTopicOrPartition.Code, kerr.NotLeaderForPartition.Code, kerr.NotEnoughReplicas.Code,
	kerr.NotEnoughReplicasAfterAppend.Code, kerr.RequestTimedOut.Code, kerr.KafkaStorageError.Code,
	kerr.InvalidProducerEpoch.Code, kerr.TransactionCoordinatorFenced.Code,
}

// Marker is one marker for one partition, and the place for its answer.
type Marker struct {
	*kmsg.WriteTxnMarkersRequestMarker
	Partition kafka.Partition
	ErrorCode *int16
}

// Offsets is the group coordinator, whose pending offsets a marker in its topic commits or drops.
type Offsets interface {
	CompleteTransaction(ctx context.Context, partition int32, producerID int64, commit bool, markerOffset int64)
}

// MarkerWriter is the partition leader's part in ending a transaction. It is safe for concurrent use.
type MarkerWriter struct {
	replicas *replica.Manager
	offsets  Offsets
	peerLog  *ratelog.Logger
	order    markerOrder
}

// NewMarkerWriter returns the writer for one broker's partitions.
func NewMarkerWriter(replicas *replica.Manager, offsets Offsets, logger *slog.Logger) *MarkerWriter {
	return &MarkerWriter{replicas: replicas, offsets: offsets, peerLog: ratelog.New(logger)}
}

// Write appends some or all of a request's markers, waits until they are replicated, and sets their error codes.
func (mw *MarkerWriter) Write(ctx context.Context, conn late.Conn, due []Marker, deadline time.Time) {
	nowMs := time.Now().UnixMilli()
	writes := make([]replica.Write, len(due))
	for i, m := range due {
		w := &writes[i]
		if w.Partition, w.Err = mw.replicas.Partition(m.Partition); w.Err == nil {
			marker := batch.Marker{Commit: m.Committed, CoordinatorEpoch: m.CoordinatorEpoch}
			w.Records = batch.NewMarker(m.ProducerID, m.ProducerEpoch, marker, nowMs)
			w.TransactionV2 = m.TransactionVersion >= transactionVersion2
		} else {
			w.Err = kerr.UnknownTopicOrPartition // even if other brokers have it
		}
	}
	mw.order.appendInOrder(conn, due, writes)
	replica.Await(ctx, writes, deadline)
	for i, m := range due {
		err := writes[i].Err
		if err == nil && m.Partition.Topic == metadata.OffsetsTopic {
			mw.offsets.CompleteTransaction(ctx, m.Partition.Index, m.ProducerID, m.Committed, writes[i].Result.FirstOffset)
		}
		*m.ErrorCode = errcode.Of(err)
		if !slices.Contains(expectedMarkerCodes, *m.ErrorCode) {
			mw.peerLog.Warn("cannot write a transaction marker", "partition", m.Partition, "producer", m.ProducerID, "error", err)
			*m.ErrorCode = kerr.KafkaStorageError.Code
		}
	}
}

// Done follows the last Write of a request.
func (mw *MarkerWriter) Done(conn late.Conn) { mw.order.done(conn) }
