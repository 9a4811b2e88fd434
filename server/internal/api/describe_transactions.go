package api

import (
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/millrace-broker/millrace/server/internal/errcode"
)

func (s *Server) describeTransactions(c *call, req *kmsg.DescribeTransactionsRequest) *kmsg.DescribeTransactionsResponse {
	resp := kmsg.NewPtrDescribeTransactionsResponse()
	for _, id := range withoutRepeats(req.TransactionalIDs) {
		if err := c.authorizeTransaction(kmsg.ACLOperationDescribe, id); err != nil {
			resp.TransactionStates = append(resp.TransactionStates,
				kmsg.DescribeTransactionsResponseTransactionState{TransactionalID: id, ErrorCode: errcode.Of(err)})
			continue
		}
		t, err := s.Transactions.Describe(id)
		state := kmsg.DescribeTransactionsResponseTransactionState{TransactionalID: id, ErrorCode: errcode.Of(err)}
		if err == nil {
			state.State, state.TimeoutMillis, state.StartTimestamp = t.State.String(), t.TimeoutMs, t.StartTimeMs
			state.ProducerID, state.ProducerEpoch = t.Producer.ID, t.Producer.Epoch
			for _, topic := range t.Partitions.ByTopic() {
				if !c.permits(kmsg.ACLOperationDescribe, kmsg.ACLResourceTypeTopic, topic.Topic) {
					continue
				}
				state.Topics = append(state.Topics, kmsg.DescribeTransactionsResponseTransactionStateTopic{
					Topic: topic.Topic, Partitions: topic.Partitions,
				})
			}
		}
		resp.TransactionStates = append(resp.TransactionStates, state)
	}
	return resp
}
