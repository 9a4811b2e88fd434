package engine

import (
	"cmp"
	"math"
	"time"

	"github.com/millrace-broker/millrace/engine/internal/segments"
	"github.com/millrace-broker/millrace/internal/logdir"
	"github.com/millrace-broker/millrace/segment"
	"github.com/millrace-broker/millrace/segment/batch"
)

// Forever is a duration that never runs out.
const Forever time.Duration = math.MaxInt64

// Config is one log's settings. Each is the Kafka topic config named beside it.
//
// Start from DefaultConfig. In a Config that is written as a literal instead, a
// number left zero stands for its default, so that a limit which is left out deletes
// nothing, and the others apply only with Delete. FlushMessages and FlushInterval stay zero,
// which has every append synced. Append does not wait for that; [Log.Sync] does.
type Config struct {
	SegmentBytes       int64         // segment.bytes
	SegmentAge         time.Duration // segment.ms
	SegmentJitter      time.Duration // segment.jitter.ms
	SegmentIndexBytes  int64         // segment.index.bytes
	IndexIntervalBytes int64         // index.interval.bytes

	// Durable keeps the high watermark at what survives a power cut, and makes [Log.Sync] cheap for small
	// appends to many logs. FlushMessages 1 implies it.
	Durable       bool          // millrace.durability is disk
	FlushMessages int64         // flush.messages
	FlushInterval time.Duration // flush.ms

	Delete          bool          // cleanup.policy includes delete
	Retention       time.Duration // retention.ms; negative for no limit
	RetentionBytes  int64         // retention.bytes; negative for no limit
	FileDeleteDelay time.Duration // file.delete.delay.ms

	Compact           bool          // cleanup.policy includes compact
	DeleteRetention   time.Duration // delete.retention.ms
	MinCompactionLag  time.Duration // min.compaction.lag.ms
	MaxCompactionLag  time.Duration // max.compaction.lag.ms
	MinCleanableRatio float64       // min.cleanable.dirty.ratio

	MaxBatchBytes      int           // max.message.bytes
	LogAppendTime      bool          // message.timestamp.type is LogAppendTime
	TimestampBeforeMax time.Duration // message.timestamp.before.max.ms
	TimestampAfterMax  time.Duration // message.timestamp.after.max.ms

	Recompress bool        // compression.type is not producer
	Codec      batch.Codec // compression.type, if Recompress
	// The levels are compression.<codec>.level; 0 is the codec's default.
	GzipLevel, LZ4Level, ZstdLevel int

	// complete is set by DefaultConfig. Any zero was then put there on purpose.
	complete bool
}

// DefaultConfig returns Kafka's defaults, except that records are kept for ever:
// nothing is deleted until Retention, RetentionBytes or Compact is set.
func DefaultConfig() Config {
	return Config{
		SegmentBytes:       logdir.DefaultSegmentBytes,
		SegmentAge:         logdir.DefaultSegmentAge,
		SegmentIndexBytes:  logdir.DefaultSegmentIndexBytes,
		IndexIntervalBytes: logdir.DefaultIndexIntervalBytes,
		FlushMessages:      math.MaxInt64,
		FlushInterval:      Forever,
		Delete:             true,
		Retention:          -1,
		RetentionBytes:     -1,
		FileDeleteDelay:    logdir.DefaultFileDeleteDelay,
		DeleteRetention:    logdir.DefaultDeleteRetention,
		MaxCompactionLag:   Forever,
		MinCleanableRatio:  logdir.DefaultMinCleanableRatio,
		MaxBatchBytes:      logdir.DefaultMaxBatchBytes,
		TimestampBeforeMax: Forever,
		TimestampAfterMax:  Forever,
		complete:           true,
	}
}

// withDefaults fills in what a literal has left out.
func (c Config) withDefaults() Config {
	if c.complete {
		return c
	}
	d := DefaultConfig()
	c.SegmentBytes = cmp.Or(c.SegmentBytes, d.SegmentBytes)
	c.SegmentAge = cmp.Or(c.SegmentAge, d.SegmentAge)
	c.SegmentIndexBytes = cmp.Or(c.SegmentIndexBytes, d.SegmentIndexBytes)
	c.IndexIntervalBytes = cmp.Or(c.IndexIntervalBytes, d.IndexIntervalBytes)
	c.Retention = cmp.Or(c.Retention, d.Retention)
	c.RetentionBytes = cmp.Or(c.RetentionBytes, d.RetentionBytes)
	c.FileDeleteDelay = cmp.Or(c.FileDeleteDelay, d.FileDeleteDelay)
	c.DeleteRetention = cmp.Or(c.DeleteRetention, d.DeleteRetention)
	c.MaxCompactionLag = cmp.Or(c.MaxCompactionLag, d.MaxCompactionLag)
	c.MinCleanableRatio = cmp.Or(c.MinCleanableRatio, d.MinCleanableRatio)
	c.MaxBatchBytes = cmp.Or(c.MaxBatchBytes, d.MaxBatchBytes)
	c.TimestampBeforeMax = cmp.Or(c.TimestampBeforeMax, d.TimestampBeforeMax)
	c.TimestampAfterMax = cmp.Or(c.TimestampAfterMax, d.TimestampAfterMax)
	c.complete = true
	return c
}

func (c *Config) durable() bool { return c.Durable || c.FlushMessages <= 1 }

func (c *Config) maxSegmentBytes() int64 { return min(c.SegmentBytes, segment.MaxSpan) }

func (c *Config) rollPolicy() segments.RollPolicy {
	age := c.SegmentAge
	if c.Compact && c.MaxCompactionLag > 0 {
		age = min(age, c.MaxCompactionLag)
	}
	return segments.RollPolicy{Bytes: c.maxSegmentBytes(), IndexBytes: c.SegmentIndexBytes, Age: age, Jitter: c.SegmentJitter}
}

func (c *Config) rules(nowMs int64, budget int, fromClient bool) batch.Rules {
	return batch.Rules{
		MaxBatchBytes:        c.MaxBatchBytes,
		MaxDecompressedBytes: budget,
		Recompress:           c.Recompress,
		Codec:                c.Codec,
		GzipLevel:            c.GzipLevel,
		LZ4Level:             c.LZ4Level,
		ZstdLevel:            c.ZstdLevel,
		LogAppendTime:        c.LogAppendTime,
		TimestampBeforeMaxMs: limitMs(c.TimestampBeforeMax),
		TimestampAfterMaxMs:  limitMs(c.TimestampAfterMax),
		NowMs:                nowMs,
		RequireKeys:          c.Compact,
		FromClient:           fromClient,
	}
}

func limitMs(d time.Duration) int64 {
	if d == Forever {
		return math.MaxInt64
	}
	return d.Milliseconds()
}
