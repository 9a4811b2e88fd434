package engine

import (
	"cmp"
	"errors"
	"fmt"
	"time"

	"github.com/millrace-broker/millrace/engine/internal/flush"
	"github.com/millrace-broker/millrace/engine/internal/journal"
	"github.com/millrace-broker/millrace/internal/logdir"
	"github.com/millrace-broker/millrace/internal/vfs"
)

const (
	// maxJournaledBytes is about where writing an append twice costs as much as syncing its segment.
	maxJournaledBytes   = 128 << 10
	maxJournalFileBytes = 32 << 20
	// journalDiskShare keeps each of the two files small beside a small disk's reserve.
	journalDiskShare = 256
	// journalCheckpointInterval bounds how long the segments of a quiet broker lack what its journal has.
	journalCheckpointInterval = 30 * time.Second
	// parallelSegmentSyncs bounds the threads that wait for one disk.
	parallelSegmentSyncs = 32
)

// openJournal replays what a crash has left, and then starts an empty journal.
func (d *directory) openJournal(logs []logdir.Found) error {
	report, err := journal.Apply(d.fs, d.path, logs, d.newCommit())
	if err != nil {
		return fmt.Errorf("replay the journal: %w", err)
	}
	for _, damage := range report.Damage {
		d.logger.Error("the journal is damaged, so a power cut may have taken acknowledged records", "damage", damage.String())
		d.noteUnclean()
	}
	for _, o := range report.Logs {
		if o.Missing > 0 {
			d.logger.Info("restored records from the journal", "partition", o.Partition.String(), "bytes", o.MissingBytes)
		}
	}
	if err := d.emptyJournal(); err != nil { // Only now that its damage is on record.
		return fmt.Errorf("empty the journal: %w", err)
	}
	fileBytes := d.engine.opts.journalFileBytes
	if space, err := d.fs.Space(d.path); err == nil && space.TotalBytes > 0 {
		fileBytes = min(fileBytes, max(space.TotalBytes/journalDiskShare, vfs.BlockSize))
	}
	d.journal = journal.New(journal.Options[*Log]{
		FS: d.fs, Dir: d.path, FileBytes: fileBytes, CanGrow: d.canSpare,
		Written: d.journaled, Unwritten: syncInstead, Sync: d.syncJournaled,
		Failed: func(err error) { _ = d.fail(err) }, // Every log reports it from now on.
	})
	return nil
}

// emptyJournal leaves the files of a replicated engine in place, so that the next start can tell if they were lost.
func (d *directory) emptyJournal() error {
	if !d.engine.opts.Replicated {
		return journal.Remove(d.fs, d.path)
	}
	err := journal.Reset(d.path, d.newCommit())
	if vfs.IsFull(err) { // It must still start. A crash then counts as unclean.
		return journal.Remove(d.fs, d.path)
	}
	return err
}

func (d *directory) journaled(receipts []journal.Receipt[*Log], took time.Duration) {
	if report := d.engine.opts.OnSync; report != nil {
		report(took)
	}
	for _, r := range receipts {
		r.Log.noteDurable(r)
	}
}

func syncInstead(receipts []journal.Receipt[*Log]) {
	for _, r := range receipts {
		r.Log.noteUnjournaled(r)
	}
	for _, r := range receipts {
		r.Log.StartSync()
	}
}

// syncJournaled syncs the segments of logs that have entries, most of them with one commit.
// It never waits for one log's turn while it has another's.
func (d *directory) syncJournaled(logs []*Log) error {
	var free, busy []*Log
	for _, l := range logs {
		if l.local.Flusher.TryBegin() {
			free = append(free, l)
		} else {
			busy = append(busy, l)
		}
	}
	err := d.syncInTurn(free)
	for _, l := range busy {
		l.local.Flusher.Begin(flush.Everything)
		err = errors.Join(err, d.syncInTurn([]*Log{l}))
	}
	return err
}

// syncInTurn is given the turn to sync of each log, and ends it.
func (d *directory) syncInTurn(logs []*Log) error {
	for _, l := range logs {
		defer l.local.Flusher.End()
	}
	if err := d.check(); err != nil {
		return err
	}
	c, plans := d.newCommit(), map[*Log]*flush.Plan{}
	for _, l := range logs {
		switch err := l.check(); {
		case errors.Is(err, ErrClosed):
			c.SyncDir(d.path) // It has been renamed, and must not come back without its entries.
		case err != nil && l.durable.token == 0: // It was abandoned after it had left the journal.
		case l.local.Flusher.Synced() < l.active().End(): // An entry may be written before the log's own end has moved.
			plans[l] = l.local.Flusher.PlanAll()
			c.Merge(&plans[l].Commit)
		}
	}
	commitErr := c.Run()
	err := d.fault(commitErr)
	for l, plan := range plans {
		// The entries of a file that has been removed are of no more use.
		if outcome := l.readFault(plan.Finish(commitErr)); !errors.Is(outcome, ErrCorruptLog) {
			err = cmp.Or(err, outcome)
		}
		l.noteSynced()
	}
	return err
}

// closeJournal waits for its writes and checkpoints. It comes before the logs are shut, or those would pass for deleted.
func (d *directory) closeJournal() error {
	if d.journal == nil {
		return nil
	}
	return d.fault(d.journal.Close())
}

// removeJournal follows the sealing of all logs.
func (d *directory) removeJournal(logs []*Log) error {
	if err := errors.Join(d.fs.SyncDir(d.path), journal.Remove(d.fs, d.path)); err != nil {
		return d.fault(err)
	}
	d.dismissWitness()
	for _, l := range logs {
		if token := l.durable.token; token != 0 {
			_ = token.Remove(d.fs, l.local.Segments.Dir()) // Otherwise the next start does.
		}
	}
	return nil
}
