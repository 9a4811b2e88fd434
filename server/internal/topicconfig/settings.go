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
	policy := config.TopicCleanupPolicy.Of(t)
	codec, recompress := codecs[config.TopicCompressionType.Of(t)]
	return &Settings{
		MinISR:      config.TopicMinInsyncReplicas.Of(t),
		DownConvert: config.TopicMessageDownconversionEnable.Of(t),

		LeaderThrottled:   replicasIn(config.TopicLeaderReplicationThrottledReplicas.Of(t)),
		FollowerThrottled: replicasIn(config.TopicFollowerReplicationThrottledReplicas.Of(t)),

		Log: engine.Config{
			SegmentBytes:       int64(config.TopicSegmentBytes.Of(t)),
			SegmentIndexBytes:  int64(config.TopicSegmentIndexBytes.Of(t)),
			IndexIntervalBytes: int64(config.TopicIndexIntervalBytes.Of(t)),
			SegmentAge:         config.TopicSegment.Of(t),
			SegmentJitter:      config.TopicSegmentJitter.Of(t),
			FlushMessages:      config.TopicFlushMessages.Of(t),
			FlushInterval:      config.TopicFlush.Of(t),

			Delete:          slices.Contains(policy, "delete"),
			Retention:       config.TopicRetention.Of(t),
			RetentionBytes:  config.TopicRetentionBytes.Of(t),
			FileDeleteDelay: config.TopicFileDeleteDelay.Of(t),

			Compact:           slices.Contains(policy, "compact"),
			DeleteRetention:   config.TopicDeleteRetention.Of(t),
			MinCompactionLag:  config.TopicMinCompactionLag.Of(t),
			MaxCompactionLag:  config.TopicMaxCompactionLag.Of(t),
			MinCleanableRatio: config.TopicMinCleanableDirtyRatio.Of(t),

			MaxBatchBytes:      config.TopicMaxMessageBytes.Of(t),
			LogAppendTime:      config.TopicMessageTimestampType.Of(t) == "LogAppendTime",
			TimestampBeforeMax: config.TopicMessageTimestampBeforeMax.Of(t),
			TimestampAfterMax:  config.TopicMessageTimestampAfterMax.Of(t),
			Recompress:         recompress,
			Codec:              codec,
			GzipLevel:          config.TopicCompressionGzipLevel.Of(t),
			LZ4Level:           config.TopicCompressionLZ4Level.Of(t),
			ZstdLevel:          config.TopicCompressionZstdLevel.Of(t),
		},
	}
}
