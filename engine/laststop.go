package engine

import (
	"errors"
	"io/fs"
	"slices"
	"sync"

	"github.com/millrace-broker/millrace/engine/internal/journal"
	"github.com/millrace-broker/millrace/engine/internal/layout"
	"github.com/millrace-broker/millrace/internal/logdir"
	"github.com/millrace-broker/millrace/internal/vfs"
)

// A crash costs no acknowledged record if every log was durable when it came. So a replicated engine keeps
// logdir.DurableFile in a directory for as long as that is so. Other programs leave the file where it is,
// but remove the journal's tokens from every log: it counts only while one of those is left,
// and while the journal itself is.

// promise is a directory's logdir.DurableFile.
type promise struct {
	mu sync.Mutex // Held while the file is made or removed. It comes after a log's locks.
	// made is set if the file is there, or may be.
	made bool
	// withdrawals fences an attempt to make it that began while all logs were durable.
	withdrawals uint64
	// witness is a log with a token that is on no entry, so that one is left whatever is written, cut or compacted.
	witness *Log
	token   journal.Token
}

// withdrawPromise has serve put a log that is not durable into service, once the file is gone.
func (d *directory) withdrawPromise(serve func()) {
	p := &d.promise
	p.mu.Lock()
	defer p.mu.Unlock()
	p.withdrawals++
	if p.made {
		p.made = false
		err := d.removeDurably(logdir.DurableFile)
		if vfs.IsExhausted(err) && !d.has(logdir.DurableFile) {
			err = d.lock.File.SyncAll() // It is slower, but needs no descriptor.
		}
		if err != nil {
			_ = d.fail(err) // It acknowledges nothing more.
		}
	}
	serve()
}

// renewPromise makes the file if it is due, after syncing what was acknowledged without it.
func (d *directory) renewPromise() error {
	defer d.keepWitness()
	p := &d.promise
	p.mu.Lock()
	made, withdrawals := p.made, p.withdrawals
	p.mu.Unlock()
	if made || !d.engine.opts.Replicated {
		return nil
	}
	logs := d.logList()
	if slices.ContainsFunc(logs, func(l *Log) bool { return !l.config.Load().durable() }) {
		return nil
	}
	for _, l := range logs {
		if l.Sync(l.Bounds().End) != nil {
			return nil // Whoever uses the log hears why, and the next round tries again.
		}
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.withdrawals != withdrawals {
		return nil
	}
	err := d.createDurably(logdir.DurableFile)
	p.made = err == nil || d.has(logdir.DurableFile)
	return ignoreFull(err)
}

// keepWitness follows the making of the promise, and any change to the set of logs.
func (d *directory) keepWitness() {
	p := &d.promise
	p.mu.Lock()
	defer p.mu.Unlock()
	if !p.made || p.witness != nil && d.holds(p.witness) {
		return
	}
	p.witness = nil
	logs := d.logList()
	if len(logs) == 0 {
		return
	}
	l := slices.MaxFunc(logs, func(a, b *Log) int { return a.partition.Compare(b.partition) })
	token, dir := journal.NewToken(), l.local.Segments.Dir()
	if token.Create(d.fs, dir) != nil {
		return // The disk is full or the log is being deleted, and the next round tries again.
	}
	p.witness, p.token = l, token
	if err := d.fs.SyncDir(dir); !errors.Is(err, fs.ErrNotExist) {
		_ = d.fault(err) // A disk that fails is reported.
	}
}

// dismissWitness is for a clean stop.
func (d *directory) dismissWitness() {
	p := &d.promise
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.witness != nil {
		_ = p.token.Remove(d.fs, p.witness.local.Segments.Dir()) // Otherwise the next start does.
	}
}

func (d *directory) holds(l *Log) bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.logs[l.partition] == l
}

func (d *directory) createDurably(name string) error {
	if err := vfs.WriteFile(d.fs, d.file(name), nil); err != nil {
		return d.fault(err)
	}
	return d.fault(d.fs.SyncDir(d.path))
}

func (d *directory) has(name string) bool {
	_, err := d.fs.Stat(d.file(name))
	return !errors.Is(err, fs.ErrNotExist)
}

// judgeLastStop comes before loading changes what it goes by.
func (e *Engine) judgeLastStop(loads []*dirLoad) {
	if !e.opts.Replicated {
		return
	}
	crashed := slices.ContainsFunc(loads, func(ld *dirLoad) bool { return !ld.Clean })
	ours := crashed && slices.ContainsFunc(loads, (*dirLoad).hasToken)
	for _, ld := range loads {
		if ld.check() != nil {
			continue
		}
		ld.promise.made = ld.has(logdir.DurableFile)
		if intact := ld.Clean || ld.promise.made && ours && ld.keptJournal(); !intact || ld.has(logdir.UncleanFile) {
			ld.noteUnclean()
		}
	}
}

func (ld *dirLoad) keptJournal() bool {
	kept := journal.Exists(ld.fs, ld.path)
	if !kept {
		ld.logger.Error("the journal is missing or blank, so a power cut may have taken acknowledged records")
	}
	return kept
}

func (ld *dirLoad) hasToken() bool {
	return slices.ContainsFunc(ld.Logs, func(f logdir.Found) bool {
		files, err := layout.List(ld.fs, f.Path)
		return err == nil && len(files.Offsets(logdir.JournalTokenSuffix)) > 0
	})
}

// noteUnclean keeps a clean stop from making the directory look intact.
func (d *directory) noteUnclean() {
	if d.engine.opts.Replicated {
		d.unclean.Store(true)
		_ = d.createDurably(logdir.UncleanFile) // A disk that fails is reported, and a full one must still start.
	}
}

// StoppedUncleanly reports whether the logs of a replicated engine may lack records that they had acknowledged:
// it crashed while they were not durable, a directory is new or offline, or a log or the journal is damaged.
// A crash is remembered by later starts too, until ForgetUncleanStop.
func (e *Engine) StoppedUncleanly() bool {
	return len(e.Damaged()) > 0 ||
		slices.ContainsFunc(e.dirs, func(d *directory) bool { return d.unclean.Load() || d.check() != nil }) ||
		slices.ContainsFunc(e.Logs(), func(l *Log) bool { return l.incomplete || l.Replica().Shortfall().HighWatermark > 0 })
}

// ForgetUncleanStop is for when the controller has acted on StoppedUncleanly.
func (e *Engine) ForgetUncleanStop() error {
	return e.whileRunning(func() (err error) {
		for _, d := range e.liveDirs() {
			if d.unclean.Swap(false) {
				err = errors.Join(err, d.fault(d.removeDurably(logdir.UncleanFile)))
			}
		}
		return err
	})
}
