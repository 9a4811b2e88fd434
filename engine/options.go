package engine

import (
	"cmp"
	"context"
	"log/slog"
	"runtime"
	"time"

	"github.com/millrace-broker/millrace/internal/logdir"
	"github.com/millrace-broker/millrace/internal/sched"
	"github.com/millrace-broker/millrace/internal/vfs"
)

// Options configure an Engine. Only Dirs is required; a zero value means the default.
type Options struct {
	Dirs   []string
	Logger *slog.Logger
	// Config gives the settings with which a topic's logs are loaded and created.
	// Default: DefaultConfig, under which no record expires or is compacted.
	Config func(topic string) Config
	// Replicated leaves the high watermark to the caller. Otherwise it follows appends.
	Replicated bool
	// OnlyReplica reports whether nobody else has a partition of a Replicated engine. Load asks if offsets are missing from
	// the middle of its log: an only replica is served around them, and any other is set aside. Default: false.
	OnlyReplica func(context.Context, Partition) bool

	// OnRecovery is called once, before recovering from an unclean stop.
	OnRecovery func()
	// OnSync is told how long each sync of a log took. It must be quick, and safe for concurrent use.
	OnSync func(took time.Duration)
	// OnDirFailure is called once per failed directory, on a goroutine of its own.
	OnDirFailure func(dir string, err error)
	// OnDamage is called when what Log.Damage returns has changed. It must not block.
	OnDamage func(*Log)

	// StallTimeout is how long a call into a directory may take before that counts as stalled. Default: for ever.
	StallTimeout time.Duration
	// RecoveryThreads is how many logs of one directory load at once. Default: twice the CPUs.
	RecoveryThreads int
	// ReserveBytes of each disk are kept from producers. Default: 5%, up to 1 GiB. Negative: none.
	ReserveBytes int64
	// MaxOpenFiles bounds cached descriptors. Default: half the process's limit.
	MaxOpenFiles int
	// MaxMappings bounds cached memory mappings. Default: 30,000.
	MaxMappings int
	// MaxDecompressedBytes bounds the records of one batch. Default: 128 MiB.
	MaxDecompressedBytes int
	// MaxProducers is how many producers the logs remember together before those idle for 15 minutes
	// are forgotten, and then the clients with most get ErrTooManyProducers. Default: 5,000,000.
	MaxProducers int

	FirstRetentionDelay             time.Duration // Default: 30 seconds, or the interval if shorter.
	RetentionCheckInterval          time.Duration // Default: 5 minutes.
	FlushCheckInterval              time.Duration // Default, also for Forever: 1 second.
	RecoveryPointCheckpointInterval time.Duration // Default: 1 minute.
	HighWatermarkCheckpointInterval time.Duration // For log starts and recovery points too. Default: 5 seconds.
	ProducerExpiration              time.Duration // Default: 1 day.
	ProducerExpirationCheckInterval time.Duration // Default: 10 minutes.

	// ScrubInterval is how often each log is read from the disk and checked. Default: a week. Negative: only when asked.
	ScrubInterval time.Duration
	// ScrubBytesPerSecond bounds what that reads of each directory. Default: 4 MiB.
	ScrubBytesPerSecond int64

	Cleaner CleanerOptions

	fsChoice
	schedulerChoice

	// The rest is for tests.
	fs vfs.FS
	// dirsAtOnce is how many directories load or close at once; with one, a seeded history replays.
	dirsAtOnce int
	// progressInterval is how often a long recovery logs and saves its progress.
	progressInterval time.Duration
	// maxJournaledBytes is the size above which an append is synced in its segment, and not written twice.
	maxJournaledBytes int64
	journalFileBytes  int64
}

// fsChoice lets a simulation supply the disk, and a command keep the owners of files.
type fsChoice = vfs.Choice

// schedulerChoice lets a broker share its workers. Otherwise the engine has its own.
type schedulerChoice = sched.Choice

// CleanerOptions configure compaction.
type CleanerOptions struct {
	Disabled bool
	// Threads is how many logs are compacted at once. Default: 1.
	Threads int
	// DedupeBufferBytes bounds the key maps of all threads together. Default: 128 MiB.
	DedupeBufferBytes int64
	// LoadFactor is how full a key map may get. Default: 0.9.
	LoadFactor float64
	// MaxBytesPerSecond bounds reads plus writes. Default: no limit.
	MaxBytesPerSecond float64
	// Backoff is the pause when there is nothing to compact. Default: 15 seconds.
	Backoff time.Duration
}

func (o Options) withDefaults() Options {
	if o.Logger == nil {
		o.Logger = slog.New(slog.DiscardHandler)
	}
	if given := o.Config; given != nil {
		o.Config = func(topic string) Config { return given(topic).withDefaults() }
	} else {
		o.Config = func(string) Config { return DefaultConfig() }
	}
	o.fs = cmp.Or[vfs.FS](o.fs, vfs.Chosen(o.fsChoice), vfs.OS{})
	if o.FlushCheckInterval == Forever {
		o.FlushCheckInterval = 0
	}
	setDefault(&o.RecoveryThreads, 2*runtime.GOMAXPROCS(0))
	setDefault(&o.dirsAtOnce, len(o.Dirs))
	setDefault(&o.MaxOpenFiles, vfs.DescriptorLimit()/2)
	setDefault(&o.MaxProducers, logdir.DefaultMaxProducers)
	setDefault(&o.MaxMappings, 30_000)
	setDefault(&o.MaxDecompressedBytes, 128<<20)
	setDefault(&o.FirstRetentionDelay, logdir.DefaultFirstRetentionDelay)
	setDefault(&o.RetentionCheckInterval, logdir.DefaultRetentionCheckInterval)
	setDefault(&o.FlushCheckInterval, time.Second)
	setDefault(&o.RecoveryPointCheckpointInterval, logdir.DefaultRecoveryPointCheckpointInterval)
	setDefault(&o.HighWatermarkCheckpointInterval, logdir.DefaultHighWatermarkCheckpointInterval)
	setDefault(&o.ProducerExpiration, logdir.DefaultProducerExpiration)
	setDefault(&o.ProducerExpirationCheckInterval, logdir.DefaultProducerExpirationCheckInterval)
	setDefault(&o.maxJournaledBytes, maxJournaledBytes)
	setDefault(&o.journalFileBytes, maxJournalFileBytes)
	o.ScrubInterval = cmp.Or(o.ScrubInterval, logdir.DefaultScrubInterval)
	setDefault(&o.ScrubBytesPerSecond, logdir.DefaultScrubBytesPerSecond)
	o.progressInterval = cmp.Or(o.progressInterval, 5*time.Second)
	setDefault(&o.Cleaner.Threads, logdir.DefaultCleanerThreads)
	setDefault(&o.Cleaner.DedupeBufferBytes, logdir.DefaultDedupeBufferBytes)
	setDefault(&o.Cleaner.LoadFactor, logdir.DefaultCleanerLoadFactor)
	setDefault(&o.Cleaner.Backoff, logdir.DefaultCleanerBackoff)
	return o
}

func setDefault[T ~int | ~int64 | ~float64](value *T, fallback T) {
	if *value <= 0 {
		*value = fallback
	}
}
