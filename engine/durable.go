package engine

import (
	"fmt"

	"github.com/millrace-broker/millrace/engine/internal/journal"
	"github.com/millrace-broker/millrace/segment"
)

// A log with Config.Durable makes every append durable without being asked, in one of two ways.
// A small one is copied to the directory's journal. Any other is synced in its segment.

// durability is which of the two each offset is waiting for. It is guarded by Log.mu.
type durability struct {
	// token is what the log's entries in the journal carry. Changing it takes the turn to sync too.
	token journal.Token

	unjournaledTo int64 // The end of the last append that is not in the journal.
	journaledTo   int64 // The end of the last one that is on disk there.
	end           int64 // Below it, one way or the other, everything is on disk.

	syncing   bool // A goroutine is working towards unjournaledTo.
	onAdvance func()
}

// advance reports whether end has moved, given how far the segments are synced.
func (d *durability) advance(synced int64) bool {
	before := d.end
	d.end = max(d.end, synced)
	if synced >= d.unjournaledTo {
		d.end = max(d.end, d.journaledTo)
	}
	return d.end > before
}

// restart is for a log that ends at end, and has nothing in the journal.
func (d *durability) restart(synced, end int64) {
	d.unjournaledTo, d.journaledTo, d.end = end, 0, synced
}

// OnDurable has notify called whenever more of the log is on disk. It must not block, as other logs wait for it.
func (l Replica) OnDurable(notify func()) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.durable.onAdvance = notify
}

// Durable returns the offset below which the log survives a power cut.
func (l Replica) Durable() int64 {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.durable.end
}

// StartSync begins to make all appends so far durable if the log has Config.Durable, and does not wait.
// To share one write among many logs, append to all of them first.
func (l *Log) StartSync() {
	if !l.config.Load().durable() {
		return
	}
	l.mu.Lock()
	behind := l.durable.end < l.end
	if !l.durable.syncing && l.needsSegmentSyncLocked() {
		l.durable.syncing = true
		l.dir.syncers.Go(l.syncUnjournaled)
	}
	l.mu.Unlock()
	if behind {
		l.dir.journal.Start()
	}
}

func (l *Log) needsSegmentSyncLocked() bool {
	return l.local.Flusher.Synced() < l.durable.unjournaledTo && l.checkLocked() == nil
}

// syncUnjournaled gives up at an error. If that passes, the scheduled flush starts again.
func (l *Log) syncUnjournaled() {
	for more := true; more; {
		l.dir.syncSlots <- struct{}{}
		err := l.syncSegments(l.active().End())
		<-l.dir.syncSlots

		l.mu.Lock()
		more = err == nil && l.needsSegmentSyncLocked()
		l.durable.syncing = more
		l.mu.Unlock()
	}
}

// Sync returns once the offsets below end survive a power cut. Callers that wait at the
// same time share one write to the disk, and appends go on meanwhile.
func (l *Log) Sync(end int64) error {
	l.mu.Lock()
	done := l.durable.end >= end
	journaled := l.local.Flusher.Synced() >= l.durable.unjournaledTo
	l.mu.Unlock()
	if !done && journaled {
		l.dir.journal.Wait()
		l.mu.Lock()
		done = l.durable.end >= end
		l.mu.Unlock()
	}
	if done {
		return nil
	}
	if err := l.syncSegments(end); err != nil {
		return err
	}
	if reached := l.Bounds().End; reached < end {
		return fmt.Errorf("%w: cannot sync %s up to %d, as it ends at %d", ErrOffsetOutOfRange, l.partition, end, reached)
	}
	return nil
}

// addToJournal offers the journal what has just been appended to the active segment. It needs appendMu.
func (l *Log) addToJournal(runs [][]byte, bytes int64, active *segment.Segment, config *Config) (added bool) {
	// After a roll, the segment's name and the end of the one before may not be on disk.
	if !config.durable() || bytes > l.dir.engine.opts.maxJournaledBytes || l.local.Flusher.Behind() {
		return false
	}
	l.mu.Lock()
	e := journal.Entry{Partition: l.partition, Token: l.durable.token, Base: active.Base(), Position: active.Size() - bytes}
	l.mu.Unlock()
	return e.Token != 0 && l.dir.journal.Add(l, &e, runs, int(bytes), active.End())
}

// noteDurable follows a sync of the segments or, with a receipt, a write to the journal.
func (l *Log) noteDurable(receipt journal.Receipt[*Log]) {
	l.mu.Lock()
	d := &l.durable
	if receipt.Token == d.token {
		d.journaledTo = max(d.journaledTo, receipt.End)
	}
	advanced, notify := d.advance(l.local.Flusher.Synced()), d.onAdvance
	l.followLocked()
	l.mu.Unlock()
	if advanced && notify != nil {
		notify()
	}
}

func (l *Log) noteUnjournaled(receipt journal.Receipt[*Log]) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if receipt.Token == l.durable.token {
		l.durable.unjournaledTo = max(l.durable.unjournaledTo, receipt.End)
	}
}

func (l *Log) setToken(token journal.Token) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.durable.token = token
}

func (l *Log) noteSynced() { l.noteDurable(journal.Receipt[*Log]{}) }

// joinJournal is flush for a log that is to use the journal from now on. It needs the turn to sync.
func (l *Log) joinJournal() error {
	token, set := journal.NewToken(), l.local.Segments
	if token.Create(set.FS, set.Dir()) != nil {
		return l.flush(true) // Which meets the error too, if the disk has failed.
	}
	l.local.Flusher.NamesChanged()
	if err := l.flush(true); err != nil {
		_ = token.Remove(set.FS, set.Dir()) // It is on no entry.
		return err
	}
	l.setToken(token)
	return nil
}

// leaveJournal comes before any change to the segments but an append, and makes the log's entries void.
// It needs the turn to sync. Appends go on, and are synced in their segment.
func (l *Log) leaveJournal() error {
	token, set := l.durable.token, l.local.Segments
	if token == 0 {
		return nil
	}
	l.setToken(0) // Whatever has been given the token is in the segment by now, so the flush covers it.
	if err := l.flush(true); err != nil {
		l.mu.Lock()
		defer l.mu.Unlock()
		l.durable.token, l.durable.unjournaledTo = token, l.active().End() // Receipts were ignored meanwhile.
		return err
	}
	return l.carryOut(func() error { return token.Remove(set.FS, set.Dir()) }, set.SyncDir)
}
