package repair

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"

	"github.com/millrace-broker/millrace/engine/internal/salvage"
	"github.com/millrace-broker/millrace/index"
	"github.com/millrace-broker/millrace/internal/logdir"
	"github.com/millrace-broker/millrace/internal/vfs"
	"github.com/millrace-broker/millrace/segment"
	"github.com/millrace-broker/millrace/segment/batch"
)

// Summary describes a partition or a segment.
type Summary struct {
	Path     string `json:"path"`
	TopicID  string `json:"topicId,omitempty"`
	Segments int    `json:"segments"`
	Bytes    int64  `json:"bytes"` // of batches
	Start    int64  `json:"startOffset"`
	End      int64  `json:"endOffset"` // the offset after the last batch
	// The first record's timestamp and the largest; -1 if there is none.
	FirstTimeMs int64 `json:"firstTimeMs"`
	MaxTimeMs   int64 `json:"maxTimeMs"`
	// Journaled spans the records that only the directory's journal has. The other fields count them.
	Journaled *Span `json:"journaledOffsets,omitempty"`
}

// List describes each partition of a log directory, or each segment of a
// partition, or one segment. It reads only the ends of the files, and trusts the
// indexes for the rest. What cannot be read is left out and named in the error.
func List(ctx context.Context, path string, opts Options) ([]Summary, error) {
	t, err := resolve(opts.fileSystem(), path)
	if err != nil {
		return nil, err
	}
	if t.file != "" && kindOf(t.file) != logFile {
		return nil, fmt.Errorf("%s is not a segment: dump it instead", t.file)
	}
	j, err := t.previewJournal()
	errs := []error{err}
	var summaries []Summary
	for _, path := range t.partitions {
		if ctx.Err() != nil {
			return summaries, ctx.Err()
		}
		more, err := t.list(path)
		for _, s := range more {
			s.Journaled = j.missingIn(path, Span{First: s.Start, Last: s.End - 1})
			summaries = append(summaries, s)
		}
		errs = append(errs, err)
	}
	return summaries, errors.Join(errs...)
}

func (t *target) list(path string) ([]Summary, error) {
	p, files, err := t.logFiles(path)
	if err != nil {
		return nil, err
	}
	var topicID string
	if data, err := logdir.ReadText(p.fs, filepath.Join(path, logdir.MetadataFile)); err == nil {
		if id, err := logdir.DecodeMetadata(data); err == nil {
			topicID = id.String()
		}
	}
	whole := Summary{Path: path, TopicID: topicID, Start: p.start(), End: p.start(), FirstTimeMs: none, MaxTimeMs: none}
	var segments []Summary
	for _, f := range files {
		s, err := summarize(p.fs, f)
		if err != nil {
			return nil, err
		}
		s.TopicID = topicID
		segments = append(segments, s)
		whole.Segments++
		whole.Bytes += s.Bytes
		whole.End, whole.MaxTimeMs = max(whole.End, s.End), max(whole.MaxTimeMs, s.MaxTimeMs)
		if whole.FirstTimeMs == none {
			whole.FirstTimeMs = s.FirstTimeMs
		}
	}
	if t.wholeDir {
		return []Summary{whole}, nil
	}
	return segments, nil
}

// logFiles returns the files of batches that the target selects in one partition.
func (t *target) logFiles(path string) (*partition, []segmentFile, error) {
	p, err := t.open(path)
	if err != nil {
		return nil, nil, err
	}
	if t.file == "" {
		return p, p.segments, nil
	}
	f, err := p.segmentOf(t.file)
	return p, []segmentFile{f}, err
}

func summarize(fsys vfs.FS, f segmentFile) (Summary, error) {
	s := Summary{Path: f.path, Segments: 1, Bytes: f.size, Start: f.base, End: f.base, FirstTimeMs: none, MaxTimeMs: none}
	err := readBatches(fsys, f, func(_ int64, b batch.Batch) error {
		if b.Count() == 0 {
			return nil
		}
		for record, err := range b.Records(salvage.DecompressionBudget) {
			if err == nil {
				s.FirstTimeMs = record.Timestamp
			}
			break
		}
		return errStop
	})
	if err != nil {
		return s, err
	}
	position, indexedMs, err := indexedTail(fsys, f)
	if err != nil {
		return s, err
	}
	// A position from a damaged index is like damage to the log: the reader finds the next batch.
	tail := f
	tail.end = none
	for _, from := range []int64{position, 0} {
		err = readFrom(fsys, tail, from, none, func(p *salvage.Piece) error {
			if p.Batch != nil {
				s.End, s.MaxTimeMs = p.Batch.LastOffset()+1, max(s.MaxTimeMs, p.Batch.MaxTimestamp())
			}
			return nil
		})
		if s.End > f.base || from == 0 || err != nil {
			break
		}
	}
	if s.End > f.base {
		s.MaxTimeMs = max(s.MaxTimeMs, indexedMs)
	}
	return s, err
}

// indexedTail returns the last position that the indexes know, and the largest timestamp before it.
func indexedTail(fsys vfs.FS, f segmentFile) (position, maxMs int64, err error) {
	if f.loose {
		return 0, batch.NoTimestamp, nil
	}
	offsets, err := salvage.LastEntry(fsys, f.sibling(segment.OffsetIndexSuffix), index.OffsetEntrySize)
	if offsets == nil || err != nil {
		return 0, batch.NoTimestamp, err
	}
	times, err := salvage.LastEntry(fsys, f.sibling(segment.TimeIndexSuffix), index.TimeEntrySize)
	if times == nil || err != nil {
		return 0, batch.NoTimestamp, err
	}
	return max(index.DecodeOffsetEntry(offsets, f.base).Position, 0), index.DecodeTimeEntry(times, f.base).TimestampMs, nil
}
