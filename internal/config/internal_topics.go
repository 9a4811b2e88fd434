package config

import "strconv"

// OffsetsTopicSettings returns the settings with which __consumer_offsets is created.
func (b *Broker) OffsetsTopicSettings() map[string]string {
	return map[string]string{
		TopicCleanupPolicy.Key():   "compact",
		TopicSegmentBytes.Key():    strconv.Itoa(OffsetsTopicSegmentBytes.Of(b)),
		TopicCompressionType.Key(): "producer",
	}
}

// TransactionsTopicSettings returns the settings with which __transaction_state is created.
func (b *Broker) TransactionsTopicSettings() map[string]string {
	return map[string]string{
		TopicCleanupPolicy.Key():               "compact",
		TopicSegmentBytes.Key():                strconv.Itoa(TransactionStateLogSegmentBytes.Of(b)),
		TopicCompressionType.Key():             "uncompressed",
		TopicUncleanLeaderElectionEnable.Key(): "false",
		TopicMinInsyncReplicas.Key():           strconv.Itoa(TransactionStateLogMinISR.Of(b)),
	}
}
