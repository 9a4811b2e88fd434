package config

import (
	"fmt"
	"math"
	"runtime"
	"strconv"

	"github.com/millrace-broker/millrace/internal/logdir"
)

const (
	topics     section = "Topics and records"
	storage    section = "Log directories and segments"
	flushing   section = "Flushing"
	retention  section = "Retention"
	compaction section = "Compaction"
)

// How topics come and go, and what their records may be like.
var (
	AutoCreateTopicsEnable = declare(topics, "auto.create.topics.enable", boolean, "true",
		"Whether asking for a topic that does not exist creates it.")
	DeleteTopicEnable = declare(topics, "delete.topic.enable", boolean, "true",
		"Whether topics may be deleted.")
	NumPartitions = declare(topics, "num.partitions", intFrom(1), "1",
		"Partitions of a topic that is created without a count.")
	DefaultReplicationFactor = declare(topics, "default.replication.factor", intBetween(1, math.MaxInt16), "3",
		"Replicas of a topic that is created without a count. While this is not set, a smaller cluster puts one on each broker.").
		embedded("1").kafkas("1")
	MessageMaxBytes = declare(topics, "message.max.bytes", intFrom(0), fmt.Sprint(logdir.DefaultMaxBatchBytes),
		"The largest record batch, measured after compression.").dynamic(clusterWide)
	CompressionType = declare(topics, "compression.type", oneOf("producer", "uncompressed", "gzip", "snappy", "lz4", "zstd"), "producer",
		"The codec that batches are stored in. With producer they stay as they arrived, which costs least.").dynamic(clusterWide)
	CompressionGzipLevel = declare(topics, "compression.gzip.level", nonZero(intBetween(-1, 9)), "-1",
		"The level at which the broker compresses with gzip. -1 is the codec's own default.").dynamic(clusterWide)
	CompressionLZ4Level = declare(topics, "compression.lz4.level", intBetween(1, 17), "9",
		"The level at which the broker compresses with lz4.").dynamic(clusterWide)
	CompressionZstdLevel = declare(topics, "compression.zstd.level", intBetween(-131072, 22), "3",
		"The level at which the broker compresses with zstd.").dynamic(clusterWide)
	LogMessageTimestampType = declare(topics, "log.message.timestamp.type", oneOf("CreateTime", "LogAppendTime"), "CreateTime",
		"Whether a record keeps the producer's time or gets the broker's.").dynamic(clusterWide)
	logMessageTimestampDifferenceMax = declare(topics, "log.message.timestamp.difference.max.ms", millisFrom(0), maxLongText,
		"The older way to limit a producer's timestamps, in both directions at once.").dynamic(clusterWide)
	LogMessageTimestampBeforeMax = declare(topics, "log.message.timestamp.before.max.ms", millisFrom(0), "",
		"How far a producer's timestamp may lie behind the broker's clock.").orElse(logMessageTimestampDifferenceMax).dynamic(clusterWide)
	LogMessageTimestampAfterMax = declare(topics, "log.message.timestamp.after.max.ms", millisFrom(0), "",
		"How far a producer's timestamp may lie ahead of the broker's clock.").orElse(logMessageTimestampDifferenceMax).dynamic(clusterWide)
	LogMessageDownconversionEnable = declare(topics, "log.message.downconversion.enable", boolean, "true",
		"Whether batches are converted for consumers older than Kafka 0.11. If not, their fetches fail.").dynamic(clusterWide)
	logMessageFormatVersion = declare(topics, "log.message.format.version", kafkaVersion, "3.0-IV1",
		"Has no effect, as in Kafka since 3.0: batches are written in format 2.")
)

// Where logs are kept, and how they are cut into segments.
var (
	logDir = declare(storage, "log.dir", directories, "/tmp/kafka-logs",
		"Another name for log.dirs. With ZooKeeper, the default is refused unless it holds logs already.").embedded("./millrace-data")
	logDirs = declare(storage, "log.dirs", directories, "",
		"The directories that hold the data, usually one for each disk.").orElse(logDir)
	NumRecoveryThreadsPerDataDir = declare(storage, "num.recovery.threads.per.data.dir", intFrom(1), "the number of CPUs",
		"How many logs of one directory are loaded, recovered or closed at once.").computed(cpuCount).kafkas("1").dynamic(clusterWide)
	LogSegmentBytes = declare(storage, "log.segment.bytes", intFrom(14), fmt.Sprint(logdir.DefaultSegmentBytes),
		"The size at which a new segment is begun.").dynamic(clusterWide)
	logRollHours = declare(storage, "log.roll.hours", hoursFrom(1), fmt.Sprint(logdir.DefaultSegmentAge.Hours()),
		"log.roll.ms in hours.")
	LogRoll = declare(storage, "log.roll.ms", millisFrom(1), "",
		"The age at which a new segment is begun, even if the last is not full.").orElse(logRollHours).dynamic(clusterWide)
	logRollJitterHours = declare(storage, "log.roll.jitter.hours", hoursFrom(0), "0",
		"log.roll.jitter.ms in hours.")
	LogRollJitter = declare(storage, "log.roll.jitter.ms", millisFrom(0), "",
		"Up to this much is taken off each segment's age limit at random, so that logs do not all roll together.",
	).orElse(logRollJitterHours).dynamic(clusterWide)
	LogIndexSizeMaxBytes = declare(storage, "log.index.size.max.bytes", intFrom(4), fmt.Sprint(logdir.DefaultSegmentIndexBytes),
		"The largest index of a segment. A full index begins a new segment.").dynamic(clusterWide)
	LogIndexIntervalBytes = declare(storage, "log.index.interval.bytes", intFrom(0), fmt.Sprint(logdir.DefaultIndexIntervalBytes),
		"Bytes of records between two index entries.").dynamic(clusterWide)
	LogDirReserveBytes = declare(storage, "millrace.log.dir.reserve.bytes", longFrom(-1), "0",
		"Disk space that producers may not use, so that the broker can still do its own writes on a full disk. "+
			"0 means 5% of the disk, up to 1 GiB, and -1 none.")
	ScrubInterval = declare(storage, "millrace.scrub.interval.ms", millisFrom(0), fmt.Sprint(logdir.DefaultScrubInterval.Milliseconds()),
		"How often each log is read from the disk and checked for damage. 0 means only when asked, or after a failed read.")
	ScrubMaxBytesPerSecond = declare(storage, "millrace.scrub.max.bytes.per.second", longFrom(1024),
		fmt.Sprint(logdir.DefaultScrubBytesPerSecond),
		"How fast that reads each log directory. The default covers 2.5 TB in a week.")
	LogDirStallTimeout = declare(storage, "millrace.log.dir.stall.timeout.ms", millisFrom(0), "30000",
		"A log directory that has not answered a call for this long is stalled, and gives up its partitions until it does. "+
			"0 means never.")
	LogMaxOpenFiles = declare(limits, "millrace.log.max.open.files", intFrom(0), "0",
		"How many log files are kept open. 0 means half of the process's limit on descriptors.")
	LogMaxMappings = declare(limits, "millrace.log.max.mappings", intFrom(0), "0",
		"How many log files are kept mapped into memory. 0 means 30000.")
	LogInitialTaskDelay = declare(storage, "log.initial.task.delay.ms", millisFrom(0),
		fmt.Sprint(logdir.DefaultFirstRetentionDelay.Milliseconds()),
		"The pause between start-up and the first round of retention, unless log.retention.check.interval.ms is shorter.")
)

// When data is forced to disk.
var (
	Durability = declare(flushing, "millrace.durability", oneOf("disk", "replication"), "disk",
		"With disk, records are acknowledged under acks=all, and shown to consumers, once they are synced on every in-sync replica. "+
			"With replication, as in Kafka, once they are in each one's memory.").dynamic(clusterWide)
	LogFlushIntervalMessages = declare(flushing, "log.flush.interval.messages", longFrom(1), maxLongText,
		"A log is synced to disk after this many records. With 1, replies under acks=1 wait for the disk too.").dynamic(clusterWide)
	LogFlushSchedulerInterval = declare(flushing, "log.flush.scheduler.interval.ms", millisFrom(1), maxLongText,
		"How often logs are checked for data that is due to be synced.")
	LogFlushInterval = declare(flushing, "log.flush.interval.ms", millisFrom(0), "",
		"A log is due to be synced this long after its last sync.").orElse(LogFlushSchedulerInterval).dynamic(clusterWide)
	LogFlushOffsetCheckpointInterval = declare(flushing, "log.flush.offset.checkpoint.interval.ms", intMillisFrom(0),
		fmt.Sprint(logdir.DefaultRecoveryPointCheckpointInterval.Milliseconds()),
		"How often the offsets from which recovery would begin are saved.")
)

// When old data goes.
var (
	LogCleanupPolicy = declare(retention, "log.cleanup.policy", listOf("compact", "delete"), "delete",
		"With delete, old segments are dropped. With compact, the last record of each key is kept.").dynamic(clusterWide)
	logRetentionHours = declare(retention, "log.retention.hours", nonZero(hoursFrom(minInt)), "168",
		"log.retention.ms in hours.")
	logRetentionMinutes = declare(retention, "log.retention.minutes", nonZero(minutesFrom(minInt)), "",
		"log.retention.ms in minutes.").orElse(logRetentionHours)
	LogRetention = declare(retention, "log.retention.ms", nonZero(millisFrom(minLong)), "",
		"A segment is dropped when its newest record is this old. -1 means never.").orElse(logRetentionMinutes).dynamic(clusterWide)
	LogRetentionBytes = declare(retention, "log.retention.bytes", longFrom(minLong), "-1",
		"A partition's oldest segments are dropped while this much would remain. -1 means no limit.").dynamic(clusterWide)
	LogRetentionCheckInterval = declare(retention, "log.retention.check.interval.ms", millisFrom(1),
		fmt.Sprint(logdir.DefaultRetentionCheckInterval.Milliseconds()),
		"How often logs are checked for segments to drop.")
	LogSegmentDeleteDelay = declare(retention, "log.segment.delete.delay.ms", millisFrom(0),
		fmt.Sprint(logdir.DefaultFileDeleteDelay.Milliseconds()),
		"How long the files of a dropped segment stay on disk.").dynamic(clusterWide)
)

// How logs are compacted.
var (
	LogCleanerEnable = declare(compaction, "log.cleaner.enable", boolean, "true",
		"Whether compaction runs. Without it, compacted topics, the internal ones included, grow without end.")
	LogCleanerThreads = declare(compaction, "log.cleaner.threads", intFrom(0), fmt.Sprint(logdir.DefaultCleanerThreads),
		"How many logs are compacted at once.").dynamic(clusterWide)
	LogCleanerBackoff = declare(compaction, "log.cleaner.backoff.ms", millisFrom(0),
		fmt.Sprint(logdir.DefaultCleanerBackoff.Milliseconds()),
		"The pause when no log needs compacting.").dynamic(clusterWide)
	LogCleanerDedupeBufferSize = declare(compaction, "log.cleaner.dedupe.buffer.size", longFrom(1),
		fmt.Sprint(logdir.DefaultDedupeBufferBytes),
		"Bytes for the tables of keys, over all cleaner threads.").dynamic(clusterWide)
	LogCleanerIOBufferLoadFactor = declare(compaction, "log.cleaner.io.buffer.load.factor", ratio,
		fmt.Sprint(logdir.DefaultCleanerLoadFactor),
		"How full a table of keys may get.").dynamic(clusterWide)
	LogCleanerIOMaxBytesPerSecond = declare(compaction, "log.cleaner.io.max.bytes.per.second",
		decimal("a number above 0", math.SmallestNonzeroFloat64, math.MaxFloat64), "1.7976931348623157E308",
		"How fast compaction may read and write, in all.").dynamic(clusterWide)
	LogCleanerMinCleanableRatio = declare(compaction, "log.cleaner.min.cleanable.ratio", ratio,
		fmt.Sprint(logdir.DefaultMinCleanableRatio),
		"A log is compacted once this share of it has not been.").dynamic(clusterWide)
	LogCleanerDeleteRetention = declare(compaction, "log.cleaner.delete.retention.ms", millisFrom(0),
		fmt.Sprint(logdir.DefaultDeleteRetention.Milliseconds()),
		"How long tombstones and transaction markers outlast their first compaction.").dynamic(clusterWide)
	LogCleanerMinCompactionLag = declare(compaction, "log.cleaner.min.compaction.lag.ms", millisFrom(0), "0",
		"Records younger than this are not compacted.").dynamic(clusterWide)
	LogCleanerMaxCompactionLag = declare(compaction, "log.cleaner.max.compaction.lag.ms", millisFrom(1), maxLongText,
		"A record this old makes its log due for compaction, however little of the log is new.").dynamic(clusterWide)
)

func cpuCount() string { return strconv.Itoa(runtime.GOMAXPROCS(0)) }
