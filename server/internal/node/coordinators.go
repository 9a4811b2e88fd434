package node

import (
	"github.com/millrace-broker/millrace/internal/config"
	"github.com/millrace-broker/millrace/internal/kafka"
	"github.com/millrace-broker/millrace/segment/batch"
	"github.com/millrace-broker/millrace/server/internal/coordinator/group"
	"github.com/millrace-broker/millrace/server/internal/coordinator/group/classic"
	"github.com/millrace-broker/millrace/server/internal/coordinator/group/modern"
	"github.com/millrace-broker/millrace/server/internal/coordinator/statelog"
	"github.com/millrace-broker/millrace/server/internal/coordinator/txn"
	"github.com/millrace-broker/millrace/server/internal/observe/lag"
	"github.com/millrace-broker/millrace/server/internal/replica"
)

func (b *Broker) startCoordinators() {
	s := b.settings
	b.startShareCoordinator()
	b.groups = group.Start(b.groupOptions())
	b.onStop(b.groups.Close)
	b.lag = lag.New(lag.Options{
		Positions: b.groups.Positions, Summaries: b.shareStates.Summaries, Metadata: b.cluster, Connect: b.peers.Broker, Logger: b.log,
	})
	b.onStop(b.lag.Close)
	b.transactions = txn.Start(txn.Options{
		Scheduler: b.scheduler, Metadata: b.cluster, Store: b.store,
		ProducerIDs: b.producerIDs, Connect: b.peers.Broker, Logger: b.log,
		Log: statelog.Settings{
			Partitions: config.TransactionStateLogNumPartitions.Of(s),
			LoadBytes:  config.TransactionStateLogLoadBufferSize.Of(s), MaxDecompressedBytes: config.MaxDecompressedBytes.Of(s),
		},
		MaxTimeout:     config.TransactionMaxTimeout.Of(s),
		IDExpiration:   config.TransactionalIDExpiration.Of(s),
		AbortInterval:  config.TransactionAbortTimedOutTransactionCleanupInterval.Of(s),
		ExpireInterval: config.TransactionRemoveExpiredTransactionCleanupInterval.Of(s),
		MaxIDBytes:     config.MaxTransactionalIDBytes.Of(s),
		TaggedRecords:  s.InterBrokerProtocol().TaggedOffsets, // the two came in the same release
		Features:       b.features,
	})
	b.onStop(b.transactions.Close)
}

func (b *Broker) groupOptions() group.Options {
	s := b.settings
	migration := config.GroupConsumerMigrationPolicy.Of(s)
	return group.Options{
		Scheduler: b.scheduler, Metadata: b.cluster, Store: b.cappedStore, ShareStates: b.shareStates, Logger: b.log,
		Modern: modern.Rules{
			MaxConsumers: config.GroupConsumerMaxSize.Of(s), MaxShareMembers: config.GroupShareMaxSize.Of(s),
			Assignors: config.GroupConsumerAssignors.Of(s), Settings: b.groupSettings,
			Upgrade:   migration == "bidirectional" || migration == "upgrade",
			Downgrade: migration == "bidirectional" || migration == "downgrade",
		},
		Rules: classic.Rules{
			MinSession: config.GroupMinSessionTimeout.Of(s), MaxSession: config.GroupMaxSessionTimeout.Of(s),
			InitialDelay: config.GroupInitialRebalanceDelay.Of(s), MaxMembers: config.GroupMaxSize.Of(s),
		},
		Log: statelog.Settings{
			Partitions: config.OffsetsTopicNumPartitions.Of(s), Codec: batch.Codec(config.OffsetsTopicCompressionCodec.Of(s)),
			LoadBytes: config.OffsetsLoadBufferSize.Of(s), MaxDecompressedBytes: config.MaxDecompressedBytes.Of(s),
			LeaderAckOnly: config.OffsetsCommitRequiredAcks.Of(s) >= 0,
		},
		WriteTimeout:           config.OffsetsCommitTimeout.Of(s),
		Retention:              config.OffsetsRetentionMinutes.Of(s),
		RetentionCheckInterval: config.OffsetsRetentionCheckInterval.Of(s),
		MaxMemberBytes:         config.MaxGroupMemberBytes.Of(s),
		MaxStateBytes:          config.MaxGroupStateBytes.Of(s),
		MaxMetadataChars:       config.OffsetMetadataMaxBytes.Of(s), // Kafka counts characters
		TaggedOffsets:          s.InterBrokerProtocol().TaggedOffsets,
	}
}

// coordinators tells each coordinator, by its topic, which partitions of that this broker leads.
type coordinators map[string]statelog.Partitions

func (c coordinators) Elected(p *replica.Partition, leaderEpoch int32) {
	if coordinator := c[p.ID().Topic]; coordinator != nil {
		coordinator.Elected(p, leaderEpoch)
	}
}

func (c coordinators) Resigned(id kafka.Partition) {
	if coordinator := c[id.Topic]; coordinator != nil {
		coordinator.Resigned(id.Index)
	}
}
