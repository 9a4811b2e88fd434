package api

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/millrace-broker/millrace/internal/kafka"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/millrace-broker/millrace/internal/wire"
	"github.com/millrace-broker/millrace/segment/batch"
	"github.com/millrace-broker/millrace/server/internal/errcode"
	"github.com/millrace-broker/millrace/server/internal/network"
	"github.com/millrace-broker/millrace/server/internal/replica"
	"github.com/millrace-broker/millrace/server/internal/stats"
)

const (
	firstProduceWithStorageError = 4

	spareWrites      = 16
	parkedReplyBytes = 160
	parkedWriteBytes = 216 // about a write and its target, without the topic's name
)

// refusals are the errors that say something is wrong with a producer's records, and are logged.
var refusals = []int16{
	kerr.CorruptMessage.Code, kerr.InvalidRecord.Code, kerr.InvalidTimestamp.Code, kerr.MessageTooLarge.Code,
	kerr.RecordListTooLarge.Code, kerr.UnsupportedCompressionType.Code, kerr.KafkaStorageError.Code, kerr.UnknownServerError.Code,
}

// withoutLogStart are the refusals with which Kafka does not say where the log starts.
var withoutLogStart = []int16{kerr.CorruptMessage.Code, kerr.MessageTooLarge.Code, kerr.RecordListTooLarge.Code, kerr.KafkaStorageError.Code}

// produceReply is the answer that one Produce request is owed.
type produceReply struct {
	session       *session
	correlationID int32
	throttleMs    int32
	version, acks int16
	flexible      bool
	timeout       time.Duration
	began         stats.Moment // this and the deadline are set when it is parked
	deadline      time.Time
	count         int
	writes        []replica.Write
	targets       []kafka.Partition
}

func (r *produceReply) Bytes() int {
	held := parkedReplyBytes + (cap(r.writes)-len(r.writes))*parkedWriteBytes
	for _, id := range r.targets {
		held += parkedWriteBytes + len(id.Topic)
	}
	return held
}

func (r *produceReply) Ready() bool { return replica.Complete(r.writes) }

// replier is the scratch space of the goroutine that sends a connection's parked replies.
type replier struct {
	waiter   replica.Waiter
	response wire.ProduceResponse
}

// parkedReplies are reused, as every reply waits for the disk under acks=all.
var parkedReplies = sync.Pool{New: func() any { return new(produceReply) }}

// parked returns a copy that outlives the producer's scratch space, until its Reply.
func (r *produceReply) parked() *produceReply {
	kept := parkedReplies.Get().(*produceReply)
	writes, targets := kept.writes, kept.targets
	if cap(writes) > 4*len(r.writes)+spareWrites { // a small reply must not wait in the room of a large one
		writes, targets = nil, nil
	}
	writes = append(writes, r.writes...)
	targets = append(targets, r.targets...)
	for i := range writes {
		writes[i].Records = nil
	}
	*kept = *r
	kept.writes, kept.targets = writes, targets
	return kept
}

func (r *produceReply) Wait(ctx context.Context) {
	r.session.spareReplier.Get().waiter.Await(ctx, r.writes, r.deadline)
}

func (r *produceReply) Reply(w *network.Writer) error {
	r.session.counters.Of(kmsg.Produce).Latency.Observe(r.began.Elapsed(), 1)
	err := r.write(w, &r.session.spareReplier.Get().response)
	if cap(r.writes) <= keptPartitions {
		clear(r.writes)
		clear(r.targets)
		*r = produceReply{writes: r.writes[:0], targets: r.targets[:0]}
		parkedReplies.Put(r)
	}
	return err
}

// write encodes the reply, with resp as scratch space.
func (r *produceReply) write(w *network.Writer, resp *wire.ProduceResponse) error {
	resp.Partitions, resp.Nodes = slices.Grow(resp.Partitions[:0], len(r.writes)), nil
	resp.ThrottleMs = r.throttleMs
	var failure error
	for i := range r.writes {
		write, id := &r.writes[i], r.targets[i]
		if write.Err != nil {
			failure = write.Err
			resp.Partitions = append(resp.Partitions, r.refuse(id, write, resp))
			continue
		}
		resp.Partitions = append(resp.Partitions, wire.ProduceResult{
			Partition: id, TopicID: write.TopicID, BaseOffset: write.Result.FirstOffset,
			LogAppendTimeMs: write.Result.LogAppendTimeMs, LogStartOffset: write.Result.Start,
		})
	}
	if r.acks != acksNone {
		w.End(resp.AppendTo(wire.AppendResponseHeader(w.Begin(), kmsg.Produce, r.correlationID, r.flexible), r.version))
		return nil
	}
	if failure != nil {
		// Hanging up is the only way to make such a producer look for the leader again.
		return &network.RefusalError{Cause: "produce with acks=0 failed", Detail: failure}
	}
	return nil
}

func (r *produceReply) refuse(id kafka.Partition, write *replica.Write, resp *wire.ProduceResponse) wire.ProduceResult {
	err := write.Err
	result := wire.ProduceResult{
		Partition: id, TopicID: write.TopicID, ErrorCode: errcode.Of(err), ErrorMessage: errcode.Message(err),
		BaseOffset: -1, LogAppendTimeMs: -1, LogStartOffset: -1,
	}
	if write.Refused && !slices.Contains(withoutLogStart, result.ErrorCode) {
		result.LogStartOffset = write.Result.Start // from which a producer learns that retention has taken its records
	}
	if records, ok := errors.AsType[batch.RecordErrors](err); ok {
		for _, record := range records {
			result.RecordErrors = append(result.RecordErrors, wire.RecordError{Index: record.Index, Message: errcode.Clip(record.Message)})
		}
	}
	s := r.session
	s.counters.Of(kmsg.Produce).Fail(result.ErrorCode)
	if slices.Contains(refusals, result.ErrorCode) {
		s.peerLog.Warn("refused records: "+kerr.TypedErrorForCode(result.ErrorCode).Message,
			"partition", id, "peer", s.conn.Peer, "detail", errcode.Clip(err.Error()))
	}
	if result.ErrorCode == kerr.KafkaStorageError.Code && r.version < firstProduceWithStorageError {
		result.ErrorCode = kerr.NotLeaderForPartition.Code
	}
	if result.ErrorCode == kerr.NotLeaderForPartition.Code && r.version >= wire.FirstProduceWithLeader {
		result.Leader = s.pointToLeader(id, &resp.Nodes)
	}
	return result
}

// pointToLeader returns the partition's leader, if one is known, and adds its address to nodes.
func (s *session) pointToLeader(id kafka.Partition, nodes *[]wire.Node) *wire.Leader {
	state := s.Metadata.Partition(id)
	if state == nil {
		return nil
	}
	broker := s.Metadata.Broker(state.Leader)
	endpoint, reachable := broker.Endpoint(s.conn.Listener)
	if !reachable {
		return nil
	}
	if !slices.ContainsFunc(*nodes, func(n wire.Node) bool { return n.ID == broker.ID }) {
		*nodes = append(*nodes, wire.Node{ID: broker.ID, Host: endpoint.Host, Port: endpoint.Port, Rack: broker.Rack})
	}
	return &wire.Leader{ID: state.Leader, Epoch: state.LeaderEpoch}
}
