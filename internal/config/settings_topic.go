package config

// Topic settings that override one of the broker's.
var (
	TopicCleanupPolicy               = inherit("cleanup.policy", LogCleanupPolicy)
	TopicCompressionType             = inherit("compression.type", CompressionType)
	TopicCompressionGzipLevel        = inherit("compression.gzip.level", CompressionGzipLevel)
	TopicCompressionLZ4Level         = inherit("compression.lz4.level", CompressionLZ4Level)
	TopicCompressionZstdLevel        = inherit("compression.zstd.level", CompressionZstdLevel)
	TopicDeleteRetention             = inherit("delete.retention.ms", LogCleanerDeleteRetention)
	TopicFileDeleteDelay             = inherit("file.delete.delay.ms", LogSegmentDeleteDelay)
	TopicFlushMessages               = inherit("flush.messages", LogFlushIntervalMessages)
	TopicFlush                       = inherit("flush.ms", LogFlushInterval)
	TopicIndexIntervalBytes          = inherit("index.interval.bytes", LogIndexIntervalBytes)
	TopicMaxCompactionLag            = inherit("max.compaction.lag.ms", LogCleanerMaxCompactionLag)
	TopicMaxMessageBytes             = inherit("max.message.bytes", MessageMaxBytes)
	TopicMessageDownconversionEnable = inherit("message.downconversion.enable", LogMessageDownconversionEnable)
	TopicMessageTimestampAfterMax    = inherit("message.timestamp.after.max.ms", LogMessageTimestampAfterMax)
	TopicMessageTimestampBeforeMax   = inherit("message.timestamp.before.max.ms", LogMessageTimestampBeforeMax)
	TopicMessageTimestampType        = inherit("message.timestamp.type", LogMessageTimestampType)
	TopicMinCleanableDirtyRatio      = inherit("min.cleanable.dirty.ratio", LogCleanerMinCleanableRatio)
	TopicMinCompactionLag            = inherit("min.compaction.lag.ms", LogCleanerMinCompactionLag)
	TopicMinInsyncReplicas           = inherit("min.insync.replicas", MinInsyncReplicas)
	TopicRetentionBytes              = inherit("retention.bytes", LogRetentionBytes)
	TopicRetention                   = inherit("retention.ms", LogRetention).within(millisFrom(-1))
	TopicSegmentBytes                = inherit("segment.bytes", LogSegmentBytes)
	TopicSegmentIndexBytes           = inherit("segment.index.bytes", LogIndexSizeMaxBytes)
	TopicSegmentJitter               = inherit("segment.jitter.ms", LogRollJitter)
	TopicSegment                     = inherit("segment.ms", LogRoll)
	TopicUncleanLeaderElectionEnable = inherit("unclean.leader.election.enable", UncleanLeaderElectionEnable)

	topicMessageTimestampDifferenceMax = inherit("message.timestamp.difference.max.ms", logMessageTimestampDifferenceMax)
	_                                  = inherit("preallocate", logPreallocate)
	_                                  = inherit("message.format.version", logMessageFormatVersion)
	_                                  = inherit("local.retention.ms", logLocalRetention)
	_                                  = inherit("local.retention.bytes", logLocalRetentionBytes)
)

// Topic settings with no counterpart on the broker. Tools copy whole sets of settings from one topic to another, so
// those of tiered storage are accepted for as long as it stays off.
var (
	TopicLeaderReplicationThrottledReplicas = declareTopic("leader.replication.throttled.replicas", throttledReplicas, "",
		"The replicas that a replication quota applies to when they lead.")
	TopicFollowerReplicationThrottledReplicas = declareTopic("follower.replication.throttled.replicas", throttledReplicas, "",
		"The replicas that a replication quota applies to when they follow.")

	topicTieringSwitches = []*definition{
		declareTopic("remote.storage.enable", boolean, "false", neverTiered).def,
		declareTopic("remote.log.copy.disable", boolean, "false", neverTiered).def,
		declareTopic("remote.log.delete.on.disable", boolean, "false", neverTiered).def,
	}
)

const (
	onlyTiered  = "Has no effect without tiered storage."
	neverTiered = "Must be false: Millrace has no tiered storage."
)
