package topicconfig

import (
	"slices"

	"github.com/millrace-broker/millrace/engine"
	"github.com/millrace-broker/millrace/internal/config"
	"github.com/millrace-broker/millrace/segment/batch"
)

var codecs = map[string]batch.Codec{
	"uncompressed": batch.None, "gzip": batch.Gzip, "snappy": batch.Snappy, "lz4": batch.LZ4, "zstd": batch.Zstd,
}

// Settings are one topic's, in the form that the request path wants. They never change.
type Settings struct {
	Log         engine.Config
	MinISR      int
	DownConvert bool

	LeaderThrottled, FollowerThrottled Replicas
}

// StoresZstd reports whether the topic makes every batch one that old consumers cannot read.
func (s *Settings) StoresZstd() bool { return s.Log.Recompress && s.Log.Codec == batch.Zstd }

func resolve(t *config.Topic) *Settings {
	return &Settings{
		Log:         logConfig(t),
		MinISR:      config.TopicMinInsyncReplicas.Of(t),
		DownConvert: config.TopicMessageDownconversionEnable.Of(t),

		LeaderThrottled:   replicasIn(config.TopicLeaderReplicationThrottledReplicas.Of(t)),
		FollowerThrottled: replicasIn(config.TopicFollowerReplicationThrottledReplicas.Of(t)),
	}
}

// logConfig starts from the engine's defaults, as only then does a setting of zero mean zero.
func logConfig(t *config.Topic) engine.Config {
	policy := config.TopicCleanupPolicy.Of(t)
	codec, recompress := codecs[config.TopicCompressionType.Of(t)]

	c := engine.DefaultConfig()
	c.SegmentBytes = int64(config.TopicSegmentBytes.Of(t))
	c.SegmentIndexBytes = int64(config.TopicSegmentIndexBytes.Of(t))
	c.IndexIntervalBytes = int64(config.TopicIndexIntervalBytes.Of(t))
	c.SegmentAge = config.TopicSegment.Of(t)
	c.SegmentJitter = config.TopicSegmentJitter.Of(t)
	c.FlushMessages = config.TopicFlushMessages.Of(t)
	c.FlushInterval = config.TopicFlush.Of(t)

	c.Delete = slices.Contains(policy, "delete")
	c.Retention = config.TopicRetention.Of(t)
	c.RetentionBytes = config.TopicRetentionBytes.Of(t)
	c.FileDeleteDelay = config.TopicFileDeleteDelay.Of(t)

	c.Compact = slices.Contains(policy, "compact")
	c.DeleteRetention = config.TopicDeleteRetention.Of(t)
	c.MinCompactionLag = config.TopicMinCompactionLag.Of(t)
	c.MaxCompactionLag = config.TopicMaxCompactionLag.Of(t)
	c.MinCleanableRatio = config.TopicMinCleanableDirtyRatio.Of(t)

	c.MaxBatchBytes = config.TopicMaxMessageBytes.Of(t)
	c.LogAppendTime = config.TopicMessageTimestampType.Of(t) == "LogAppendTime"
	c.TimestampBeforeMax = config.TopicMessageTimestampBeforeMax.Of(t)
	c.TimestampAfterMax = config.TopicMessageTimestampAfterMax.Of(t)
	c.Recompress = recompress
	c.Codec = codec
	c.GzipLevel = config.TopicCompressionGzipLevel.Of(t)
	c.LZ4Level = config.TopicCompressionLZ4Level.Of(t)
	c.ZstdLevel = config.TopicCompressionZstdLevel.Of(t)
	return c
}
