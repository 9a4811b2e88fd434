package engine

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/millrace-broker/millrace/engine/internal/recovery"
	"github.com/millrace-broker/millrace/engine/internal/segments"
	"github.com/millrace-broker/millrace/internal/logdir"
	"github.com/millrace-broker/millrace/internal/vfs"
)

// dirLoad is the loading of one directory.
type dirLoad struct {
	*directory
	logdir.Listing
	marks map[Partition]recovery.Marks
	// startsVerified is set if a checksum has covered the starts among the marks.
	startsVerified bool
	// recovered has the end offsets of logs that need no recovery although the stop was unclean.
	recovered logdir.Offsets

	progressMu sync.Mutex // Held while progress is saved.
	reported   time.Time
	loaded     int
	unsaved    []*Log
}

// Load loads the logs in parallel, recovers them if the last stop was unclean,
// and starts the background work. A directory that fails goes offline and a
// damaged log is set aside; Load itself fails only if nothing could be served.
func (e *Engine) Load(ctx context.Context) error {
	e.life.Lock()
	defer e.life.Unlock()
	if e.state != locked {
		return fmt.Errorf("%w: an engine is loaded once", ErrClosed)
	}
	e.state = loadFailed
	loads, err := e.survey()
	if err != nil {
		return err
	}
	e.judgeLastStop(loads)
	if e.opts.OnRecovery != nil && slices.ContainsFunc(loads, (*dirLoad).recovering) {
		e.opts.OnRecovery()
	}
	group, groupCtx := errgroup.WithContext(ctx)
	group.SetLimit(e.opts.dirsAtOnce)
	for _, ld := range loads {
		group.Go(func() error { return ld.run(groupCtx) })
	}
	if err := group.Wait(); err != nil {
		return err
	}
	if len(e.liveDirs()) == 0 {
		return e.dirs[0].check()
	}
	e.reconcile(loads)
	e.state = running
	e.startBackground()
	return nil
}

// survey lists the directories, and changes nothing.
func (e *Engine) survey() ([]*dirLoad, error) {
	var loads []*dirLoad
	var listings []logdir.Listing
	for _, d := range e.liveDirs() {
		listing, err := logdir.List(d.fs, d.path)
		if err != nil {
			_ = d.fail(err) // It is logged and reported, and the other directories serve.
		}
		d.addStrays(listing.Skipped...)
		for _, name := range listing.Skipped {
			d.logger.Info("skipping a directory that is not a partition", "name", name)
		}
		for _, f := range listing.Deleted {
			d.eraseLater(e.opts.Config(f.Partition.Topic).FileDeleteDelay, f.Path)
		}
		e.loading.logs.Add(int64(len(listing.Logs)))
		loads, listings = append(loads, &dirLoad{directory: d, Listing: listing, reported: time.Now()}), append(listings, listing)
	}
	if duplicates := logdir.Duplicates(listings); duplicates != nil {
		return nil, duplicates[0]
	}
	return loads, nil
}

func (ld *dirLoad) recovering() bool { return ld.NeedsRecovery(ld.crashed) }

// run returns only errors that should end start-up.
func (ld *dirLoad) run(ctx context.Context) error {
	if ld.check() != nil {
		return nil
	}
	began := time.Now()
	err := ld.begin()
	if err == nil {
		group, ctx := errgroup.WithContext(ctx)
		group.SetLimit(ld.engine.recoveryThreads())
		for _, f := range ld.Logs {
			group.Go(func() error { return ld.loadOne(ctx, f) })
		}
		err = group.Wait()
	}
	if err == nil {
		err = ld.syncRecovered()
	}
	if err == nil {
		err = ld.finish()
	}
	switch {
	case err == nil:
		ld.logger.Info("loaded logs", "logs", ld.loaded, "recovered", ld.recovering(), "took", time.Since(began))
	case ctx.Err() != nil:
		return errors.Join(ctx.Err(), ld.saveProgress())
	case vfs.IsExhausted(err):
		return fmt.Errorf("load %s: %w; raise the process's limits", ld.path, err)
	default:
		_ = ld.fail(err) // It is logged and reported, and the other directories serve.
	}
	return nil
}

func (ld *dirLoad) begin() (err error) {
	if ld.marks, err = ld.readCheckpoints(); err != nil {
		return err
	}
	ld.startsVerified = ld.hasStartsCopy()
	if ld.recovered, _, err = ld.readOffsets(logdir.RecoveredCheckpoint); err != nil {
		return err
	}
	if ld.recovered == nil {
		ld.recovered = logdir.Offsets{}
	}
	for _, f := range ld.Logs {
		ld.setUnloaded(f.Partition, ld.marks[f.Partition])
	}
	if ld.recovering() {
		ld.logger.Warn("recovering from an unclean stop", "logs", len(ld.Logs), "already", len(ld.recovered))
	}
	if err := ld.openJournal(ld.Logs); err != nil {
		return err
	}
	if !ld.Clean && !ld.recovering() {
		return nil
	}
	// The sync matters after a crash too: recovery goes by checkpoints whose names may not be on disk yet.
	return ld.removeDurably(logdir.CleanShutdownFile)
}

func (d *directory) removeDurably(name string) error {
	if err := vfs.RemoveIfPresent(d.fs, d.file(name)); err != nil {
		return err
	}
	return d.fs.SyncDir(d.path)
}

func (ld *dirLoad) loadOne(ctx context.Context, f logdir.Found) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	defer ld.engine.loading.logsLoaded.Add(1)
	ld.mu.Lock()
	recoveredEnd, resumed := ld.recovered[f.Partition]
	ld.mu.Unlock()
	l := newLog(ld.directory, f.Partition, f.Path)
	marks, err := l.load(ctx, recovery.Options{
		Marks: ld.marks[f.Partition], Clean: ld.Clean, Resumed: resumed, RecoveredEnd: recoveredEnd,
		StartVerified: ld.startsVerified, ProgressInterval: ld.engine.opts.progressInterval,
		OnlyCopy: func() bool { return ld.engine.isOnlyCopy(ctx, f) },
		SaveProgress: func(marks recovery.Marks) error {
			ld.setUnloaded(f.Partition, marks)
			return ignoreFull(ld.checkpoint(logdir.RecoveryPointCheckpoint))
		},
	})
	if segments.IsDamage(err) {
		return ld.setAside(f, marks, err)
	} else if err != nil {
		return fmt.Errorf("load %s: %w", f.Partition, err)
	}
	ld.add(l)
	e := ld.engine
	e.mu.Lock()
	if f.Role == logdir.Future {
		e.future[f.Partition] = l
	} else {
		e.setCurrentLocked(l)
	}
	e.mu.Unlock()
	return ld.progress(l)
}

func (e *Engine) isOnlyCopy(ctx context.Context, f logdir.Found) bool {
	if f.Role == logdir.Future {
		return false
	}
	return !e.opts.Replicated || e.opts.OnlyReplica != nil && e.opts.OnlyReplica(ctx, f.Partition)
}

func (ld *dirLoad) setAside(f logdir.Found, marks recovery.Marks, cause error) error {
	if f.Role == logdir.Future {
		ld.logger.Warn("deleting a damaged future log", "partition", f.Partition.String(), "error", cause)
		return ld.retire(f.Partition, f.Path, logdir.Deleted)
	}
	err := fmt.Errorf("%w: %w", ErrOffline, cause)
	if !ld.engine.opts.Replicated { // A replica is better copied again, which only its broker can tell.
		err = fmt.Errorf("%w; close the engine and run `millrace log repair %s`", err, f.Path)
	}
	ld.logger.Error("setting aside a log whose synced data is damaged", "partition", f.Partition.String(), "error", err)
	ld.setUnloaded(f.Partition, marks)
	ld.engine.mu.Lock()
	defer ld.engine.mu.Unlock()
	ld.engine.absent[f.Partition] = absentLog{dir: ld.directory, damaged: true, err: err}
	return nil
}

// progress now and then logs how far loading has come, and saves that.
func (ld *dirLoad) progress(l *Log) error {
	ld.progressMu.Lock()
	defer ld.progressMu.Unlock()
	ld.loaded++
	ld.unsaved = append(ld.unsaved, l)
	if time.Since(ld.reported) < ld.engine.opts.progressInterval || ld.loaded == len(ld.Logs) {
		return nil
	}
	ld.logger.Info("loading logs", "done", ld.loaded, "of", len(ld.Logs))
	defer func() { ld.reported = time.Now() }()
	return ld.saveProgress()
}

// saveProgress spares the next start the logs that are done, should this one not finish.
func (ld *dirLoad) saveProgress() error {
	if len(ld.unsaved) == 0 {
		return nil
	}
	err := ld.seal(ld.unsaved)
	if err == nil {
		ld.mu.Lock()
		for _, l := range ld.unsaved {
			ld.recovered[l.partition] = l.end
		}
		data := ld.recovered.Encode()
		ld.mu.Unlock()
		ld.Resumable = true
		err = ld.fault(vfs.ReplaceFile(ld.fs, ld.file(logdir.RecoveredCheckpoint), data))
	}
	ld.unsaved = nil
	return ignoreFull(err)
}

// syncRecovered puts on disk what a killed process has left in the kernel's cache, so that durable logs can show it.
// That is mostly waiting, so it runs for many more logs at once than recovery does.
func (ld *dirLoad) syncRecovered() error {
	var group errgroup.Group
	group.SetLimit(parallelSegmentSyncs)
	for _, l := range ld.logList() {
		if !l.config.Load().durable() || l.local.Flusher.Synced() >= l.end {
			continue
		}
		group.Go(func() error {
			l.local.Flusher.NamesChanged()
			if err := l.syncSegments(l.end); err != nil {
				return fmt.Errorf("load %s: %w", l.partition, err)
			}
			ld.setNew(l, l.Size() == 0) // A topic id is durable before the first record, and now the names are too.
			return nil
		})
	}
	return group.Wait()
}

// finish withdraws, before anything is appended, whatever the files claim beyond what was found.
func (ld *dirLoad) finish() error {
	if ld.Resumable {
		if err := ld.removeDurably(logdir.RecoveredCheckpoint); err != nil {
			return err
		}
	}
	for p := range ld.marks {
		if _, unloaded := ld.unloaded[p]; !unloaded && ld.logs[p] == nil {
			ld.departed[p] = struct{}{}
		}
	}
	if _, _, err := ld.measureSpace(0); err != nil {
		return err
	}
	if err := ignoreFull(ld.checkpoint(allCheckpoints...)); err != nil {
		return err
	}
	if err := ld.renewPromise(); err != nil {
		return err
	}
	return ld.keepBallast()
}

// reconcile accounts for the logs of failed directories, and completes interrupted moves.
func (e *Engine) reconcile(loads []*dirLoad) {
	e.mu.Lock()
	for _, ld := range loads {
		for _, f := range ld.Logs {
			if err := ld.check(); err != nil && f.Role == logdir.Current && e.current[f.Partition] == nil {
				e.absent[f.Partition] = absentLog{dir: ld.directory, err: err}
			}
		}
	}
	orphans := slices.DeleteFunc(slices.Collect(maps.Values(e.future)), func(l *Log) bool {
		return e.current[l.partition] != nil || e.absent[l.partition].dir != nil
	})
	e.mu.Unlock()
	if len(e.liveDirs()) < len(e.dirs) {
		return // The current log may be in a directory that cannot be read.
	}
	for _, l := range orphans {
		l.local.Logger.Warn("completing an interrupted move between log directories", "error", e.promote(l))
	}
}
