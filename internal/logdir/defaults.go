package logdir

import "time"

// The defaults that the broker's settings and the engine's options have in common.
const (
	DefaultSegmentBytes                    = 1 << 30
	DefaultSegmentAge                      = 7 * 24 * time.Hour
	DefaultSegmentIndexBytes               = 10 << 20
	DefaultIndexIntervalBytes              = 4096
	DefaultFileDeleteDelay                 = time.Minute
	DefaultDeleteRetention                 = 24 * time.Hour
	DefaultMinCleanableRatio               = 0.5
	DefaultMaxBatchBytes                   = 1<<20 + 12 // With the offset and the length that precede a batch.
	DefaultMaxProducers                    = 5_000_000
	DefaultFirstRetentionDelay             = 30 * time.Second
	DefaultRetentionCheckInterval          = 5 * time.Minute
	DefaultRecoveryPointCheckpointInterval = time.Minute
	DefaultHighWatermarkCheckpointInterval = 5 * time.Second
	DefaultProducerExpiration              = 24 * time.Hour
	DefaultProducerExpirationCheckInterval = 10 * time.Minute
	DefaultScrubInterval                   = 7 * 24 * time.Hour
	DefaultScrubBytesPerSecond             = 4 << 20
	DefaultCleanerThreads                  = 1
	DefaultDedupeBufferBytes               = 128 << 20
	DefaultCleanerLoadFactor               = 0.9
	DefaultCleanerBackoff                  = 15 * time.Second
)
