package repair

import (
	"cmp"
	"errors"
	"maps"
	"path/filepath"
	"slices"

	"github.com/millrace-broker/millrace/engine"
	"github.com/millrace-broker/millrace/engine/internal/epochs"
	"github.com/millrace-broker/millrace/engine/internal/producers"
	"github.com/millrace-broker/millrace/engine/internal/salvage"
	"github.com/millrace-broker/millrace/index"
	"github.com/millrace-broker/millrace/internal/logdir"
	"github.com/millrace-broker/millrace/internal/vfs"
	"github.com/millrace-broker/millrace/segment"
)

// sideDump shows the entries of a file other than a segment.
type sideDump struct {
	fs        vfs.FS
	path      string
	selection Selection
	visit     func(Item) error
	err       error // visit's
	problems  int
}

func (d *sideDump) show(position int64, kind string, fields ...Field) {
	if d.err == nil {
		d.err = d.visit(Item{File: d.path, Position: position, Kind: kind, Fields: fields})
	}
}

func (d *sideDump) complain(position int64, problem error) {
	if d.err == nil && problem != nil {
		d.problems++
		d.err = d.visit(Item{File: d.path, Position: position, Problem: problem.Error()})
	}
}

func (d *sideDump) dump(kind fileKind) error {
	if size, isIndex := entrySizes[kind]; isIndex {
		e := salvage.OpenEntries(d.fs, d.path, size)
		defer e.Close()
		for d.err == nil && e.Advance() {
			if d.problems == salvage.MaxMalformed {
				d.complain(e.Position, errors.New("the rest is not shown, as so many entries are malformed"))
				break
			}
			d.showIndexEntry(kind, e.Position, e.Current)
		}
		if e.Torn {
			d.complain(e.Used, salvage.ErrTornEntry)
		}
		return cmp.Or(e.Err, d.err)
	}
	read := logdir.ReadText
	if kind == snapshotFile {
		read = producers.ReadSnapshotFile
	}
	data, err := read(d.fs, d.path)
	if err != nil {
		return err
	}
	d.complain(none, d.showFile(kind, data))
	return d.err
}

func (d *sideDump) showIndexEntry(kind fileKind, position int64, data []byte) {
	base, _, _ := segment.ParseName(filepath.Base(d.path))
	switch kind {
	case offsetIndexFile:
		if e := index.DecodeOffsetEntry(data, base); d.selection.overlaps(e.Offset, e.Offset) {
			d.show(position, "index", number("offset", e.Offset), number("logPosition", e.Position))
		}
	case timeIndexFile:
		if e := index.DecodeTimeEntry(data, base); d.selection.Holds(e.Offset, e.TimestampMs) {
			d.show(position, "timeindex", number("timestampMs", e.TimestampMs), number("offset", e.Offset))
		}
	default:
		e, err := index.DecodeAbortEntry(data)
		d.complain(position, err)
		if err == nil && d.selection.overlaps(e.FirstOffset, e.LastOffset) {
			d.show(position, "aborted", number("producerId", e.ProducerID), number("firstOffset", e.FirstOffset),
				number("lastOffset", e.LastOffset), number("lastStableOffset", e.LastStable))
		}
	}
}

// showFile returns why a file that is decoded as a whole cannot be.
func (d *sideDump) showFile(kind fileKind, data []byte) error {
	switch kind {
	case snapshotFile:
		entries, err := producers.DecodeSnapshot(data)
		for _, e := range entries {
			if e.IsNote() {
				continue
			}
			d.show(none, "producer", number("producerId", e.ProducerID), number("producerEpoch", e.Epoch),
				number("lastSequence", e.LastSequence), number("lastOffset", e.LastOffset), number("offsetDelta", e.OffsetDelta),
				number("timestampMs", e.TimestampMs), number("coordinatorEpoch", e.CoordinatorEpoch),
				number("transactionFirstOffset", e.TxnFirstOffset))
		}
		return err
	case epochCheckpoint:
		history, err := epochs.Decode(data)
		for _, e := range history {
			d.show(none, "epoch", number("leaderEpoch", e.Epoch), number("startOffset", e.Start))
		}
		return err
	case metadataFile:
		id, err := logdir.DecodeMetadata(data)
		if err == nil {
			d.show(none, "metadata", Field{Name: "topicId", Text: id.String()})
		}
		return err
	default:
		offsets, err := logdir.DecodeOffsets(data)
		for _, p := range slices.SortedFunc(maps.Keys(offsets), engine.Partition.Compare) {
			d.show(none, "checkpoint", Field{Name: "topic", Text: p.Topic}, number("partition", p.Index), number("offset", offsets[p]))
		}
		return err
	}
}

var entrySizes = map[fileKind]int{
	offsetIndexFile: index.OffsetEntrySize, timeIndexFile: index.TimeEntrySize, abortIndexFile: index.AbortEntrySize,
}

func number[T int16 | int32 | int64](name string, n T) Field {
	return Field{Name: name, Number: int64(n)}
}
