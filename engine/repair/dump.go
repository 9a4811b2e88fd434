package repair

import (
	"context"
	"math"

	"github.com/millrace-broker/millrace/engine/internal/salvage"
	"github.com/millrace-broker/millrace/segment/batch"
)

// Selection narrows a dump. Both ranges include their ends.
type Selection struct {
	Offsets          Span
	SinceMs, UntilMs int64
}

// Everything selects all offsets and all times.
func Everything() Selection {
	return Selection{Offsets: Span{First: math.MinInt64, Last: math.MaxInt64}, SinceMs: math.MinInt64, UntilMs: math.MaxInt64}
}

// Holds reports whether a record is selected.
func (s Selection) Holds(offset, timestampMs int64) bool {
	return s.overlaps(offset, offset) && s.SinceMs <= timestampMs && timestampMs <= s.UntilMs
}

func (s Selection) overlaps(first, last int64) bool {
	return first <= s.Offsets.Last && last >= s.Offsets.First
}

// holdsAny looks at a batch's records only if its header leaves a doubt. Records
// that cannot be read are worth showing.
func (s Selection) holdsAny(b batch.Batch) bool {
	if b.LastOffset() < s.Offsets.First || b.MaxTimestamp() < s.SinceMs {
		return false
	}
	if b.MaxTimestamp() <= s.UntilMs {
		return b.LastOffset() <= s.Offsets.Last || salvage.FirstOffset(b) <= s.Offsets.Last
	}
	for record, err := range b.Records(salvage.DecompressionBudget) {
		if err != nil || s.Holds(record.Offset, record.Timestamp) {
			return true
		}
	}
	return false
}

// Item is one thing that [Dump] found: a batch, an entry of a side file, or damage.
type Item struct {
	File  string
	Topic string // "" unless the file is a journal, or lies in a partition's directory
	// Position is in bytes, and -1 for the entries of text files and snapshots.
	Position int64
	// Batch is valid only during the call. Its CRC holds.
	Batch batch.Batch
	// Kind names an entry, and Fields are its content.
	Kind   string
	Fields []Field
	// Problem says what is wrong with the bytes at Position, or with Batch's header on disk.
	Problem string
}

// Field is a named part of an entry: Text if that is set, and otherwise Number.
type Field struct {
	Name   string
	Number int64
	Text   string
}

// Dump shows visit the content of one file, or the batches of a partition or of
// a whole log directory. It goes on after damage, and stops if visit fails.
func Dump(ctx context.Context, path string, selection Selection, opts Options, visit func(Item) error) error {
	t, err := resolve(opts.fileSystem(), path)
	if err != nil {
		return err
	}
	if kind := kindOf(t.file); kind == journalFile {
		return t.dumpJournal(ctx, selection, visit)
	} else if t.file != "" && kind != logFile {
		d := sideDump{fs: t.fs, path: t.file, selection: selection, visit: visit}
		return d.dump(kind)
	}
	var dumps []logDump
	meter := &meter{report: opts.Progress}
	for _, path := range t.partitions {
		p, files, err := t.logFiles(path)
		if err != nil {
			return err
		}
		for _, f := range files {
			if selection.overlaps(f.base, f.limit-1) {
				dumps = append(dumps, logDump{file: f, topic: p.name.Topic})
				meter.total += f.size
			}
		}
	}
	for _, d := range dumps {
		err := readMetered(ctx, t.fs, d.file, none, meter, func(p *salvage.Piece) error { return d.show(p, selection, visit) })
		if err != nil {
			return err
		}
	}
	return nil
}

type logDump struct {
	file  segmentFile
	topic string
}

func (d logDump) show(p *salvage.Piece, selection Selection, visit func(Item) error) error {
	if b := p.Batch; b != nil && !selection.holdsAny(b) {
		if b.LastOffset() > selection.Offsets.Last {
			return errStop
		}
		return nil
	}
	item := Item{File: d.file.path, Topic: d.topic, Position: p.Position, Batch: p.Batch}
	if p.Batch == nil {
		item.Problem = problemOf(p)
	} else if p.Fault != nil {
		item.Problem = p.Fault.Error()
	}
	return visit(item)
}
