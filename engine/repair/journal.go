package repair

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"

	"github.com/millrace-broker/millrace/engine/internal/journal"
	"github.com/millrace-broker/millrace/engine/internal/layout"
	"github.com/millrace-broker/millrace/internal/logdir"
	"github.com/millrace-broker/millrace/internal/vfs"
	"github.com/millrace-broker/millrace/segment/batch"
)

// ErrJournalVersion means that a later release wrote the journal, and only that can apply it.
var ErrJournalVersion = journal.ErrVersion

// Journal is what a log directory's journal holds. Each entry is a copy of one append.
type Journal struct {
	Path string `json:"path"` // of the log directory
	// Present entries are in their segments too, and Missing ones are not.
	Present      int   `json:"presentEntries"`
	Missing      int   `json:"missingEntries"`
	MissingBytes int64 `json:"missingBytes"`
	// Void entries no longer apply: their log has been cut, compacted, deleted or opened by another broker since.
	Void     int       `json:"voidEntries"`
	Findings []Finding `json:"findings,omitempty"`
}

// CheckJournal compares the journal of a log directory with its logs. It takes no lock,
// so the caller must know that no broker is running.
func CheckJournal(dir string, opts Options) (Journal, error) {
	fsys := opts.fileSystem()
	listing, err := logdir.List(fsys, dir)
	if err != nil {
		return Journal{}, err
	}
	report, err := journal.Check(fsys, dir, listing.Logs, func(journal.Patch) error { return nil })
	return describeJournal(dir, report), err
}

// ApplyJournal durably puts into the segments what only a log directory's journal has, and removes the journal.
// Kafka can then recover the directory. The indexes and checkpoints are left to that recovery: no recovery point
// lies beyond a record that its segment lacked, so every broker reads the restored ones.
func ApplyJournal(dir string, opts Options) (j Journal, err error) {
	err = exclusively(dir, opts, func(t *target) error {
		if !t.wholeDir && kindOf(t.file) != journalFile {
			return fmt.Errorf("%s is not a log directory, whose partitions all share one journal", dir)
		}
		j, err = t.applyJournal(opts)
		return err
	})
	return j, err
}

func (t *target) hasJournal() bool {
	return t.dir.path != "" && slices.ContainsFunc(logdir.JournalFiles[:], func(name string) bool {
		_, err := t.fs.Stat(filepath.Join(t.dir.path, name))
		return !errors.Is(err, fs.ErrNotExist)
	})
}

// previewJournal has the target's segments read as if the journal were applied. A live broker's lack nothing.
func (t *target) previewJournal() (Journal, error) {
	if !t.hasJournal() || t.held() {
		return Journal{Path: t.dir.path}, nil
	}
	listing, err := logdir.List(t.fs, t.dir.path)
	if err != nil {
		return Journal{}, err
	}
	report, view, err := journal.Preview(t.fs, t.dir.path, listing.Logs)
	if err != nil {
		return Journal{}, err
	}
	t.fs = view
	return describeJournal(t.dir.path, report), nil
}

// applyJournal comes before any change to a log, which a later start would otherwise write over.
func (t *target) applyJournal(opts Options) (Journal, error) {
	if opts.DryRun || !t.hasJournal() {
		return t.previewJournal()
	}
	listing, err := logdir.List(t.fs, t.dir.path)
	if err != nil {
		return Journal{}, err
	}
	if err := t.keepDamagedJournal(); err != nil {
		return Journal{}, err
	}
	report, err := journal.Replay(t.fs, t.dir.path, listing.Logs, &vfs.Commit{FS: t.fs})
	if err != nil {
		return Journal{}, fmt.Errorf("apply the journal of %s: %w", t.dir.path, err)
	}
	for _, log := range listing.Logs {
		_ = removeTokens(t.fs, log.Path) // They stand for nothing now, and a broker removes them too.
	}
	j := describeJournal(t.dir.path, report)
	for i := range j.Findings {
		j.Findings[i].Repaired = true
	}
	return j, nil
}

func (t *target) keepDamagedJournal() error {
	damage, err := journal.Scan(t.fs, t.dir.path, func(journal.Stored) error { return nil })
	for _, d := range slices.CompactFunc(damage, func(a, b journal.Damage) bool { return a.Path == b.Path }) {
		err = errors.Join(err, keepCopy(t.fs, d.Path))
	}
	return err
}

func removeTokens(fsys vfs.FS, partition string) error {
	files, err := layout.List(fsys, partition)
	for _, token := range files.Offsets(logdir.JournalRepairTokenSuffix) {
		err = errors.Join(err, journal.Token(token).Remove(fsys, partition))
	}
	return err
}

func describeJournal(dir string, report journal.Report) Journal {
	j := Journal{Path: dir}
	for _, d := range report.Damage {
		j.Findings = append(j.Findings, Finding{
			File: d.Path, Damage: true, Position: &d.Position, Problem: journalDamage(d),
			Remedy: "apply the rest", SavedAs: d.Path + malformedSuffix,
		})
	}
	for _, o := range report.Logs {
		j.Present += o.Present
		j.Missing += o.Missing
		j.MissingBytes += o.MissingBytes
		j.Void += o.Void
		if o.Missing > 0 {
			j.Findings = append(j.Findings, Finding{
				File: o.Dir, Journal: true, Offsets: &Span{First: o.FirstMissing, Last: o.LastMissing},
				Problem: "only the journal has " + plural(o.MissingBytes, "byte") + " of these records",
				Remedy:  "put them back",
			})
		}
	}
	if j.Present+j.Missing > 0 {
		j.Findings = append(j.Findings, Finding{
			File: dir, Journal: true, Problem: "its journal is not empty", Remedy: "sync the segments, and remove the journal",
		})
	}
	return j
}

func journalDamage(d journal.Damage) string {
	return plural(d.Length, "byte") + " of the journal cannot be read, so a power cut may have taken acknowledged records"
}

// concerning leaves out what the journal has for partitions that the target does not select.
func (t *target) concerning(findings []Finding) []Finding {
	if t.wholeDir || kindOf(t.file) == journalFile {
		return findings
	}
	return slices.DeleteFunc(findings, func(f Finding) bool {
		return f.Offsets != nil && !slices.ContainsFunc(t.partitions, f.isAbout)
	})
}

// isAbout reports whether the finding names a partition of the same log directory, by whatever path.
func (f Finding) isAbout(partition string) bool {
	named, _ := partitionName(f.File)
	given, _ := partitionName(partition)
	return named == given
}

// missingIn returns the part of a partition's offsets whose records only the journal has, or nil.
func (j Journal) missingIn(partition string, offsets Span) *Span {
	for _, f := range j.Findings {
		if f.Offsets == nil || !f.isAbout(partition) {
			continue
		}
		if both := (Span{First: max(offsets.First, f.Offsets.First), Last: min(offsets.Last, f.Offsets.Last)}); both.First <= both.Last {
			return &both
		}
	}
	return nil
}

// dumpJournal shows each entry of one of the journal's files that has a selected batch, and then those batches.
func (t *target) dumpJournal(ctx context.Context, selection Selection, visit func(Item) error) error {
	damage, err := journal.Scan(t.fs, t.dir.path, func(e journal.Stored) error {
		if e.Path != t.file {
			return ctx.Err()
		}
		for _, item := range entryItems(e, selection) {
			if err := visit(item); err != nil {
				return err
			}
		}
		return ctx.Err()
	})
	for _, d := range damage {
		if d.Path == t.file && err == nil {
			err = visit(Item{File: d.Path, Position: d.Position, Problem: journalDamage(d)})
		}
	}
	return err
}

func entryItems(e journal.Stored, selection Selection) []Item {
	items := []Item{{File: e.Path, Position: none, Kind: "entry", Fields: []Field{
		{Name: "topic", Text: e.Partition.Topic}, number("partition", e.Partition.Index),
		number("segment", e.Base), number("logPosition", e.Position), number("bytes", int64(len(e.Batches))),
		{Name: "token", Text: fmt.Sprintf("%020d", e.Token)}, // As in its files' names. JSON would round a number.
	}}}
	for rest := e.Batches; len(rest) > 0; {
		item := Item{File: e.Path, Topic: e.Partition.Topic, Position: e.BatchesAt + int64(len(e.Batches)-len(rest))}
		b, after, err := batch.Next(rest)
		if err == nil {
			err = b.CheckCRC()
		}
		if err != nil {
			item.Problem = err.Error()
			return append(items, item)
		}
		if selection.holdsAny(b) {
			item.Batch = b
			items = append(items, item)
		}
		rest = after
	}
	if len(items) == 1 {
		return nil
	}
	return items
}
