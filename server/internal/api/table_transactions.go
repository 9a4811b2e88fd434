package api

import "github.com/twmb/franz-go/pkg/kmsg"

func transactionDeclarations() []declaration {
	return []declaration{
		{key: kmsg.AddPartitionsToTxn, newest: 5, maxBytes: medium, rule: inHandler, answer: orHangUp((*Server).addPartitionsToTxn)},
		{key: kmsg.AddOffsetsToTxn, newest: 4, maxBytes: small, rule: inHandler, answer: always((*Server).addOffsetsToTxn)},
		{key: kmsg.EndTxn, newest: 4, maxBytes: small, rule: inHandler, answer: always((*Server).endTxn)},
		{key: kmsg.WriteTxnMarkers, newest: 1, maxBytes: medium, rule: inHandler, answer: always((*Server).writeTxnMarkers)},
		{key: kmsg.DescribeProducers, newest: 0, maxBytes: medium, rule: inHandler, answer: always((*Server).describeProducers)},
		{key: kmsg.DescribeTransactions, newest: 0, maxBytes: medium, rule: inHandler, answer: always((*Server).describeTransactions)},
		{key: kmsg.ListTransactions, newest: 1, maxBytes: medium, rule: inHandler, answer: always((*Server).listTransactions)},
	}
}
