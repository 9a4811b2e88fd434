package simulation

import (
	"bytes"
	"math"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/millrace-broker/millrace/internal/wire"
	"github.com/millrace-broker/millrace/segment/batch"
	"github.com/millrace-broker/millrace/server/internal/errcode"
	"github.com/millrace-broker/millrace/server/internal/fetch"
	"github.com/millrace-broker/millrace/server/internal/replica"
	"github.com/millrace-broker/millrace/server/internal/txn/ledger"
)

// serve returns nil where a broker would hang up. The handlers of Produce and
// Fetch need a socket, so those two go straight to what their handlers call.
func (p *process) serve(x *exchange) kmsg.Response {
	switch req := x.request.(type) {
	case *kmsg.FetchRequest:
		return p.serveFetch(x.conn, req)
	case *kmsg.ProduceRequest:
		err := p.appendTransactional(*req.TransactionID, bytes.Clone(req.Topics[0].Partitions[0].Records))
		return &kmsg.ProduceResponse{Topics: []kmsg.ProduceResponseTopic{{
			Partitions: []kmsg.ProduceResponseTopicPartition{{ErrorCode: errcode.Of(err)}},
		}}}
	default:
		resp, _ := p.handlers.RequestOn(p.ctx, x.conn.Conn, req)
		return resp
	}
}

func (p *process) appendTransactional(transactionalID string, b batch.Batch) error {
	hosted, err := p.replicas.Partition(partition)
	if err != nil {
		return err
	}
	log, err := hosted.Log(anyEpoch)
	if err != nil {
		return err
	}
	sender := ledger.Producer{ID: b.ProducerID(), Epoch: b.ProducerEpoch()}
	token, needed := log.BeginVerification(sender.ID, sender.Epoch, b.BaseSequence())
	if needed {
		err := p.transactions.Verify(p.ctx, transactionalID, sender, ledger.Partitions{partition})[0]
		if errcode.Of(err) == kerr.TransactionAbortable.Code {
			return err
		} else if err != nil {
			return kerr.NotEnoughReplicas
		}
	}
	writes := []replica.Write{{Partition: hosted, Records: b, Verified: token}}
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
	resp := &kmsg.FetchResponse{Version: req.Version, SessionID: session, ErrorCode: errcode.Of(err)}
	if err != nil {
		return resp
	}
	defer conn.reader.Finish()
	for _, c := range cursors {
		resp.Topics = append(resp.Topics, kmsg.FetchResponseTopic{
			Topic: c.Topic, TopicID: c.TopicID, Partitions: []kmsg.FetchResponseTopicPartition{answerOf(c)},
		})
	}
	return resp
}

func answerOf(c *fetch.Cursor) kmsg.FetchResponseTopicPartition {
	answer, err := kmsg.NewFetchResponseTopicPartition(), c.Err
	if err == nil {
		bounds := c.Range.Bounds
		answer.HighWatermark, answer.LastStableOffset, answer.LogStartOffset = bounds.HighWatermark, bounds.LastStable, bounds.Start
		for _, txn := range c.Range.Aborted {
			answer.AbortedTransactions = append(answer.AbortedTransactions,
				kmsg.FetchResponseTopicPartitionAbortedTransaction{ProducerID: txn.ProducerID, FirstOffset: txn.FirstOffset})
		}
		answer.RecordBatches, err = bytesOf(&c.Range)
	}
	if c.Diverging != nil {
		answer.DivergingEpoch.Epoch, answer.DivergingEpoch.EndOffset = c.Diverging.Epoch, c.Diverging.EndOffset
	}
	answer.Partition, answer.ErrorCode = c.Index, errcode.Of(err)
	return answer
}
