package node

import (
	"cmp"
	"context"
	"fmt"
	"path/filepath"
	"slices"
	"time"

	"github.com/millrace-broker/millrace/internal/sched"

	"github.com/millrace-broker/millrace/engine"
	"github.com/millrace-broker/millrace/internal/config"
	"github.com/millrace-broker/millrace/internal/logdir"
	"github.com/millrace-broker/millrace/internal/preflight"
	"github.com/millrace-broker/millrace/internal/store/znode"
	"github.com/millrace-broker/millrace/internal/vfs"
)

const (
	storeRetryDelay = time.Second
	// shortestPause stands in for a time of 0, which the engine would take for its default.
	shortestPause = 10 * time.Millisecond
)

func (b *Broker) lockDirectories(context.Context) (err error) {
	if err := preflight.CheckDefaultLogDir(b.settings); err != nil {
		return err
	}
	if b.settings.LogDirsAreTemporary() {
		b.log.Warn(preflight.TemporaryLogs)
	}
	b.scheduler = sched.New(config.BackgroundThreads.Of(b.settings), b.log)
	options := b.engineOptions(b.settings)
	vfs.Choose(&options, b.options.Disk)
	sched.Choose(&options, b.scheduler)
	if b.engine, err = engine.Lock(options); err != nil {
		return err
	}
	b.ignoresCase = slices.ContainsFunc(options.Dirs, func(dir string) bool { return logdir.IgnoresCase(b.options.Disk, dir) })
	return nil
}

// closeStorage undoes lockDirectories. The engine knows which directories it must not wait for.
func (b *Broker) closeStorage() (err error) {
	if b.engine != nil {
		err = b.engine.Close()
	}
	if b.scheduler != nil {
		_ = b.stopUnlessStalled(func() error { b.scheduler.Close(); return nil })
	}
	return err
}

func (b *Broker) engineOptions(s *config.Broker) engine.Options {
	return engine.Options{
		Dirs:         cleanPaths(s.LogDirs()),
		Logger:       b.log,
		Config:       func(topic string) engine.Config { return b.topics.Get(topic).Log },
		Replicated:   true,
		OnlyReplica:  b.isOnlyReplica,
		OnRecovery:   func() { b.enter(RecoveringFromUncleanShutdown) },
		OnSync:       func(took time.Duration) { b.events.Syncs.Observe(took, 1) },
		OnDirFailure: b.dirFailed,
		OnDamage:     b.damageChanged,

		StallTimeout:         config.LogDirStallTimeout.Of(s),
		RecoveryThreads:      config.NumRecoveryThreadsPerDataDir.Of(s),
		ReserveBytes:         config.LogDirReserveBytes.Of(s),
		MaxOpenFiles:         config.LogMaxOpenFiles.Of(s),
		MaxMappings:          config.LogMaxMappings.Of(s),
		MaxProducers:         config.MaxProducers.Of(s),
		MaxDecompressedBytes: config.MaxDecompressedBytes.Of(s),

		FirstRetentionDelay:             max(config.LogInitialTaskDelay.Of(s), shortestPause),
		RetentionCheckInterval:          config.LogRetentionCheckInterval.Of(s),
		FlushCheckInterval:              config.LogFlushSchedulerInterval.Of(s),
		RecoveryPointCheckpointInterval: max(config.LogFlushOffsetCheckpointInterval.Of(s), shortestPause),
		HighWatermarkCheckpointInterval: config.ReplicaHighWatermarkCheckpointInterval.Of(s),
		ProducerExpiration:              config.ProducerIDExpiration.Of(s),
		ProducerExpirationCheckInterval: config.ProducerIDExpirationCheckInterval.Of(s),
		ScrubInterval:                   cmp.Or(config.ScrubInterval.Of(s), -1),
		ScrubBytesPerSecond:             config.ScrubMaxBytesPerSecond.Of(s),
		Cleaner: engine.CleanerOptions{
			Disabled:          !config.LogCleanerEnable.Of(s) || config.LogCleanerThreads.Of(s) == 0,
			Threads:           config.LogCleanerThreads.Of(s),
			DedupeBufferBytes: config.LogCleanerDedupeBufferSize.Of(s),
			LoadFactor:        config.LogCleanerIOBufferLoadFactor.Of(s),
			MaxBytesPerSecond: config.LogCleanerIOMaxBytesPerSecond.Of(s),
			Backoff:           max(config.LogCleanerBackoff.Of(s), shortestPause),
		},
	}
}

// isOnlyReplica asks the store, as logs are loaded before the controller is heard. In doubt it reports false.
func (b *Broker) isOnlyReplica(ctx context.Context, p engine.Partition) bool {
	topic, err := znode.ReadTopic(ctx, b.store, p.Topic)
	return err == nil && slices.Equal(topic.Partitions[p.Index].Replicas, []int32{b.id})
}

// cleanPaths gives each directory one spelling, by which the store and requests to move a log name it too.
func cleanPaths(paths []string) []string {
	clean := make([]string, len(paths))
	for i, path := range paths {
		clean[i] = filepath.Clean(path)
	}
	return clean
}

// dirFailed stops the broker if it has nothing left to serve from, and otherwise only the directory's partitions.
func (b *Broker) dirFailed(dir string, cause error) {
	select {
	case <-b.wired:
	case <-b.stopping.Done():
		return
	}
	switch {
	case dir == b.storeDir:
		b.stop(fmt.Errorf("the log directory %s, which holds the metadata, has failed: %w", dir, cause))
	case !slices.ContainsFunc(b.engine.Dirs(), func(d engine.DirInfo) bool { return !d.Offline }):
		b.stop(fmt.Errorf("%s was the last working log directory: %w", dir, cause))
	default:
		b.replicas.DirFailed(dir)
	}
}

// damageChanged must not block. Damage that is found before the broker is wired is seen when the replica takes its role.
func (b *Broker) damageChanged(log *engine.Log) {
	select {
	case <-b.wired:
		b.replicas.DamageChanged(log.Partition())
	default:
	}
}

// reportStorage has the controller ask which of this broker's replicas are online.
func (b *Broker) reportStorage() {
	b.background.Go(func() {
		for znode.ReportLogDirFailure(b.stopping, b.store, b.id) != nil {
			if sched.Sleep(b.stopping, storeRetryDelay) != nil {
				return
			}
		}
	})
}
