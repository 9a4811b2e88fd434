package config

import (
	"fmt"

	"github.com/millrace-broker/millrace/internal/logdir"
)

const (
	groups       section = "Groups and offsets"
	transactions section = "Producers and transactions"
)

// Consumer groups and their committed offsets.
var (
	GroupMinSessionTimeout = declare(groups, "group.min.session.timeout.ms", intMillisFrom(0), "6000",
		"The shortest session time-out that a member may ask for.")
	GroupMaxSessionTimeout = declare(groups, "group.max.session.timeout.ms", intMillisFrom(0), "1800000",
		"The longest session time-out that a member may ask for.")
	GroupInitialRebalanceDelay = declare(groups, "group.initial.rebalance.delay.ms", intMillisFrom(0), "3000",
		"How long an empty group waits for more members after the first has joined.")
	GroupMaxSize = declare(groups, "group.max.size", intFrom(1), maxIntText,
		"The most members of one group.")
	groupCoordinatorRebalanceProtocols = declare(groups, "group.coordinator.rebalance.protocols",
		listOf("classic", "consumer", "share", "streams"), "classic,consumer",
		"Without consumer, the cluster offers neither consumer groups of the new protocol nor share groups. Classic groups are always served.")
	OffsetMetadataMaxBytes = declare(groups, "offset.metadata.max.bytes", intFrom(0), "4096",
		"The longest note that may be committed with an offset.")
	OffsetsCommitTimeout = declare(groups, "offsets.commit.timeout.ms", intMillisFrom(1), "5000",
		"How long a commit waits to be replicated, and an OffsetFetch for the in-sync replicas.")
	OffsetsCommitRequiredAcks = declare(groups, "offsets.commit.required.acks", shortFrom(-1), "-1",
		"The acks with which commits are written. -1 waits for every in-sync replica, in OffsetFetch too.")
	OffsetsRetentionMinutes = declare(groups, "offsets.retention.minutes", minutesFrom(1), "10080",
		"How long offsets are kept once their group is empty or has left the topic.")
	OffsetsRetentionCheckInterval = declare(groups, "offsets.retention.check.interval.ms", millisFrom(1), "600000",
		"How often expired offsets are looked for.")
	OffsetsLoadBufferSize = declare(groups, "offsets.load.buffer.size", intFrom(1), "5242880",
		"Bytes read at a time when a coordinator loads its groups.")
	OffsetsTopicNumPartitions = declare(groups, "offsets.topic.num.partitions", intFrom(1), "50",
		"Partitions with which __consumer_offsets is created.")
	OffsetsTopicReplicationFactor = declare(groups, "offsets.topic.replication.factor", shortFrom(1), "3",
		"Replicas with which __consumer_offsets is created. Groups wait until that many brokers are up.").embedded("1")
	OffsetsTopicSegmentBytes = declare(groups, "offsets.topic.segment.bytes", intFrom(1), "104857600",
		"The segment size of __consumer_offsets.")
	OffsetsTopicCompressionCodec = declare(groups, "offsets.topic.compression.codec", intBetween(0, 4), "0",
		"The codec of __consumer_offsets: 0 none, 1 gzip, 2 snappy, 3 lz4, 4 zstd.")
)

// Idempotent and transactional producers.
var (
	ProducerIDExpiration = declare(transactions, "producer.id.expiration.ms", intMillisFrom(1),
		fmt.Sprint(logdir.DefaultProducerExpiration.Milliseconds()),
		"How long a partition remembers a silent producer, and so recognizes its retries.").dynamic(clusterWide)
	ProducerIDExpirationCheckInterval = declare(transactions, "producer.id.expiration.check.interval.ms", intMillisFrom(1),
		fmt.Sprint(logdir.DefaultProducerExpirationCheckInterval.Milliseconds()),
		"How often expired producers are looked for.")
	TransactionalIDExpiration = declare(transactions, "transactional.id.expiration.ms", intMillisFrom(1), "604800000",
		"How long an unused transactional id is remembered.")
	TransactionMaxTimeout = declare(transactions, "transaction.max.timeout.ms", intMillisFrom(1), "900000",
		"The longest transaction time-out that a producer may ask for.")
	transactionsV2Enable = declare(transactions, "millrace.transactions.v2.enable", oneOf("auto", "true", "false"), "auto",
		"Whether the broker announces transactions v2, which producers use once all brokers do. auto is true except on ZooKeeper.")
	TransactionPartitionVerificationEnable = declare(transactions, "transaction.partition.verification.enable", boolean, "true",
		"Whether a partition confirms a transaction with its coordinator before taking its first write.").dynamic(clusterWide)
	TransactionAbortTimedOutTransactionCleanupInterval = declare(transactions,
		"transaction.abort.timed.out.transaction.cleanup.interval.ms", intMillisFrom(1), "10000",
		"How often transactions past their time-out are aborted.")
	TransactionRemoveExpiredTransactionCleanupInterval = declare(transactions,
		"transaction.remove.expired.transaction.cleanup.interval.ms", intMillisFrom(1), "3600000",
		"How often expired transactional ids are looked for.")
	TransactionStateLogNumPartitions = declare(transactions, "transaction.state.log.num.partitions", intFrom(1), "50",
		"Partitions with which __transaction_state is created.")
	TransactionStateLogReplicationFactor = declare(transactions, "transaction.state.log.replication.factor", shortFrom(1), "3",
		"Replicas with which __transaction_state is created. Transactions wait until that many brokers are up.").embedded("1")
	TransactionStateLogMinISR = declare(transactions, "transaction.state.log.min.isr", intFrom(1), "2",
		"The min.insync.replicas of __transaction_state.").embedded("1")
	TransactionStateLogSegmentBytes = declare(transactions, "transaction.state.log.segment.bytes", intFrom(1), "104857600",
		"The segment size of __transaction_state.")
	TransactionStateLogLoadBufferSize = declare(transactions, "transaction.state.log.load.buffer.size", intFrom(1), "5242880",
		"Bytes read at a time when a coordinator loads its transactions.")
)
