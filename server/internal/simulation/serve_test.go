package simulation

import (
	"bytes"
	"math"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/millrace-broker/millrace/engine"
	"github.com/millrace-broker/millrace/internal/wire"
	"github.com/millrace-broker/millrace/segment/batch"
	"github.com/millrace-broker/millrace/server/internal/coordinator/txn"
	"github.com/millrace-broker/millrace/server/internal/errcode"
	"github.com/millrace-broker/millrace/server/internal/fetch"
	"github.com/millrace-broker/millrace/server/internal/metadata"
	"github.com/millrace-broker/millrace/server/internal/replica"
)

// serve returns nil where a broker would hang up. The handlers of Produce and
// Fetch need a socket, so those two go straight to what their handlers call.
func (p *process) serve(x *exchange) kmsg.Response {
	switch req := x.request.(type) {
	case *kmsg.FetchRequest:
		return p.serveFetch(x.conn, req)
	case *kmsg.ProduceRequest:
		err := p.appendTransactional(*req.TransactionID, bytes.Clone(req.Topics[0].Partitions[0].Records), req.Version >= 12)
		return &kmsg.ProduceResponse{Topics: []kmsg.ProduceResponseTopic{{
			Partitions: []kmsg.ProduceResponseTopicPartition{{ErrorCode: errcode.Of(err)}},
		}}}
	default:
		resp, _ := p.handlers.RequestOn(p.ctx, x.conn.Conn, req)
		return resp
	}
}

// patientPeer never hangs up.
type patientPeer struct{}

func (patientPeer) HungUp() bool { return false }

func (p *process) appendTransactional(transactionalID string, b batch.Batch, v2 bool) error {
	hosted, err := p.handlers.Replicas.Partition(partition)
	if err != nil {
		return err
	}
	writes := []replica.Write{{Partition: hosted, Records: b, TransactionV2: v2}}
	if owner, needed := txn.TakeTokens(writes, engine.Client{}); needed {
		writer := txn.Writer{TransactionalID: transactionalID, Producer: owner, KnowsAbortable: true, V2: v2, Peer: patientPeer{}}
		p.handlers.Transactions.VerifyWrites(p.ctx, writer, writes)
	}
	new(replica.Appender).Append(writes, replica.AppendOptions{AllAcks: true, RequireVerification: true})
	replica.Await(p.ctx, writes, time.Now().Add(longestOutage))
	return writes[0].Err
}

func (p *process) serveFetch(conn *connection, req *kmsg.FetchRequest) kmsg.Response {
	if conn.peer == nil {
		conn.peer, conn.reader = p, p.fetches.NewReader()
	}
	var decoded wire.FetchRequest
	if conn.peer != p || decoded.Decode(req.AppendTo(nil), req.Version, math.MaxInt) != nil {
		return nil
	}
	session, cursors, err := conn.reader.Fetch(p.ctx, &decoded, fetch.Terms{})
	if err == nil {
		defer conn.reader.Finish()
	}
	answer := wire.FetchResponse{SessionID: session, ErrorCode: errcode.Of(err)}
	records := make([][]byte, len(cursors))
	for i, c := range cursors {
		if c.Err == nil {
			if records[i], err = bytesOf(&c.Range); err != nil {
				return nil
			}
		}
		answer.Partitions = append(answer.Partitions, resultOf(c))
	}
	// By way of the broker's own encoder, which alone writes its own tagged fields.
	encoded := answer.AppendTo(nil, req.Version, func(dst []byte, i int) []byte { return append(dst, records[i]...) })
	resp := req.ResponseKind()
	if err := resp.ReadFrom(encoded); err != nil {
		p.t.Errorf("a Fetch response cannot be decoded: %v", err)
	}
	return resp
}

func resultOf(c *fetch.Cursor) wire.FetchResult {
	result := wire.FetchResult{FetchKey: c.FetchKey, ErrorCode: errcode.Of(c.Err), PreferredReplica: metadata.NoBroker}
	if c.Err != nil {
		return result
	}
	bounds := c.Range.Bounds
	result.HighWatermark, result.LastStableOffset, result.LogStartOffset = bounds.HighWatermark, bounds.LastStable, bounds.Start
	result.RecordsLen, result.Diverging, result.CatchUp = c.Range.Len(), c.Diverging, c.CatchUp
	for _, txn := range c.Range.Aborted {
		result.Aborted = append(result.Aborted, wire.AbortedTxn{ProducerID: txn.ProducerID, FirstOffset: txn.FirstOffset})
	}
	return result
}
