package settings

import (
	"slices"
	"strconv"
	"strings"

	"github.com/millrace-broker/millrace/engine"
	"github.com/millrace-broker/millrace/internal/config"
	"github.com/millrace-broker/millrace/segment/batch"
)

var codecs = map[string]batch.Codec{
	"uncompressed": batch.None, "gzip": batch.Gzip, "snappy": batch.Snappy, "lz4": batch.LZ4, "zstd": batch.Zstd,
}

// Topic is one topic's settings, in the form that the request path wants. They never change.
type Topic struct {
	Log         engine.Config
	MinISR      int
	DownConvert bool

	LeaderThrottled, FollowerThrottled Replicas
}

// StoresZstd reports whether the topic makes every batch one that old consumers cannot read.
func (t *Topic) StoresZstd() bool { return t.Log.Recompress && t.Log.Codec == batch.Zstd }

func resolve(t *config.Topic) *Topic {
	return &Topic{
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
	c.Durable = config.Durability.Of(t.Broker()) == "disk"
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

// Replicas is the set of a topic's replicas that a throttle applies to.
type Replicas struct {
	all    bool
	listed map[[2]int32]bool
}

// replicasIn takes items that the setting's parser has accepted.
func replicasIn(items []string) (set Replicas) {
	for _, item := range items {
		if item == "*" {
			return Replicas{all: true}
		}
		partitionText, brokerText, _ := strings.Cut(item, ":")
		partition, partitionErr := strconv.ParseInt(partitionText, 10, 32)
		broker, brokerErr := strconv.ParseInt(brokerText, 10, 32)
		if partitionErr != nil || brokerErr != nil {
			continue // too large to name any replica
		}
		if set.listed == nil {
			set.listed = map[[2]int32]bool{}
		}
		set.listed[[2]int32{int32(partition), int32(broker)}] = true
	}
	return set
}

// Has reports whether a partition's replica on a broker is in the set.
func (r Replicas) Has(partition, broker int32) bool {
	return r.all || r.listed[[2]int32{partition, broker}]
}
