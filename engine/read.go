package engine

import (
	"errors"
	"fmt"
	"iter"
	"slices"

	"github.com/millrace-broker/millrace/engine/internal/segments"
	"github.com/millrace-broker/millrace/index"
	"github.com/millrace-broker/millrace/internal/vfs"
	"github.com/millrace-broker/millrace/segment"
	"github.com/millrace-broker/millrace/segment/batch"
)

// Isolation says how far a read may go.
type Isolation int8

// The limits of a read.
const (
	ReadToHighWatermark Isolation = iota
	ReadCommitted                 // To the last stable offset, with the aborted transactions listed.
	ReadToEnd
)

// ReadOptions bound a read. With neither MaxBytes nor AtLeastOne it returns nothing.
type ReadOptions struct {
	MaxBytes int
	// AtLeastOne returns a first batch that is above MaxBytes whole, instead of nothing.
	AtLeastOne bool
	Isolation  Isolation
	// EmptyBatches keeps a read from passing over batches without records. ReadToEnd never does.
	EmptyBatches bool
}

// AbortedTxn tells a consumer to skip a producer's records from FirstOffset to its next marker.
type AbortedTxn struct {
	ProducerID, FirstOffset int64
}

// Range is the result of a read: whole batches of one segment. They stay
// readable until Release, even if the log is deleted, though a truncation can
// change what the file holds. A Range can be reused.
type Range struct {
	Bounds  Bounds
	Aborted []AbortedTxn
	// More means that readable data lies beyond the range.
	More bool
	// Clipped means that it is MaxBytes or damage that leaves that data out, and not the end of a segment.
	Clipped bool

	log   *Log
	from  int64 // The offset that was asked for.
	bytes segment.Range
}

// Len returns the number of bytes.
func (r *Range) Len() int { return r.bytes.Len() }

// Mapped returns the bytes if they are in mapped memory, as they are where
// small reads keep arriving, and otherwise nil.
func (r *Range) Mapped() []byte { return r.bytes.Mapped() }

// File returns the descriptor and position of a Range that is not empty, for sendfile.
func (r *Range) File() (fd uintptr, position int64) { return r.bytes.File() }

// ReadAt implements io.ReaderAt, counting from the start of the range.
func (r *Range) ReadAt(p []byte, off int64) (int, error) {
	n, err := r.bytes.ReadAt(p, off)
	return n, r.fault(err)
}

// fault has the segment checked if its bytes cannot be read.
func (r *Range) fault(err error) error {
	if !segments.IsDamage(err) && !segments.IsUnreadable(err) {
		return err
	}
	r.log.Replica().Suspect(r.from)
	return fmt.Errorf("%w: %w", ErrCorruptLog, err)
}

// Batches yields the batches in order, each with its checksum and offsets checked
// and valid until the next. It ends after yielding an error, which matches
// ErrCorruptLog if the bytes are damaged.
func (r *Range) Batches() iter.Seq2[batch.Batch, error] {
	return func(yield func(batch.Batch, error) bool) {
		err := r.bytes.Scan(r.from, func(b batch.Batch) bool { return yield(b, nil) })
		if err != nil {
			yield(nil, r.fault(err))
		}
	}
}

// Release lets go of the bytes. It may be called on any Range, any number of times.
func (r *Range) Release() { r.bytes.Release() }

// Read releases into and fills it, starting with the first batch that reaches
// offset, which may hold earlier records. Nothing is copied: the range pins a file until Release.
// The bounds are filled in on ErrOffsetOutOfRange too. It stops before
// known Damage or a batch whose offset is out of line, and fails with ErrCorruptLog there.
func (l *Log) Read(offset int64, opts ReadOptions, into *Range) error {
	into.Release()
	into.log, into.from = l, offset
	return l.reading(func(list segments.List, bounds Bounds) (*segment.Segment, error) {
		into.Bounds, into.Aborted, into.More, into.Clipped = bounds, into.Aborted[:0], false, false
		if offset < bounds.Start || offset > bounds.End {
			return nil, ErrOffsetOutOfRange
		}
		return into.fill(l, list, offset, opts)
	})
}

func (r *Range) fill(l *Log, list segments.List, offset int64, opts ReadOptions) (*segment.Segment, error) {
	q := segment.Query{Offset: offset, Limit: r.Bounds.HighWatermark, MaxBytes: int64(max(opts.MaxBytes, 0)), AtLeastOne: opts.AtLeastOne}
	switch opts.Isolation {
	case ReadCommitted:
		q.Limit = r.Bounds.LastStable
	case ReadToEnd:
		q.Limit = r.Bounds.End
	}
	if l.dir.engine.opts.Replicated { // Otherwise nothing makes the epochs rise.
		q.Epochs = l.local.Epochs
	}
	if q.MaxBytes == 0 && !q.AtLeastOne { // A fetch that has used up its budget opens no more files.
		r.Clipped = offset < q.Limit
		r.More = r.Clipped
		return nil, nil
	}
	// Compaction can leave a segment with nothing at or after the offset.
	for i := list.Index(offset); i < len(list) && max(offset, list[i].Base()) < q.Limit; i++ {
		s := list[i]
		q.ReuseCheck = i == len(list)-1
		clipped, err := s.Read(q, &r.bytes)
		// kafka-go starts the partition again when it is sent nothing but empty batches. Followers need each one.
		skipsEmpty := opts.Isolation != ReadToEnd && !opts.EmptyBatches
		if err == nil && !clipped && skipsEmpty && holdsBatchesBelow(list[i+1:], q.Limit) && r.isEmptyBatches() {
			r.Release()
			continue
		}
		if err == nil && r.Len() > 0 && opts.Isolation == ReadCommitted {
			var culprit *segment.Segment
			if culprit, err = r.listAborted(list[i:], q); err != nil {
				s = culprit
			}
		}
		if err != nil {
			r.Release()
			return s, err
		}
		if r.Len() > 0 {
			l.dir.writeBacks.evictor.Read(s, r.bytes.Position(), int64(r.Len()), &l.readers)
		}
		if clipped || r.Len() > 0 {
			r.Clipped = clipped
			r.More = clipped || i+1 < len(list) && list[i+1].Base() < q.Limit
			break
		}
	}
	return nil, nil
}

// isEmptyBatches reports whether the range is nothing but batches without records, such as compaction leaves.
func (r *Range) isEmptyBatches() bool {
	if r.Len() == 0 || r.Len()%batch.HeaderSize != 0 {
		return false
	}
	header := make(batch.Batch, batch.HeaderSize)
	for position := 0; position < r.Len(); position += batch.HeaderSize {
		_, err := r.ReadAt(header, int64(position)) // Whoever sends the range meets the same error.
		if err != nil || header.Magic() != 2 || header.Size() != batch.HeaderSize {
			return false
		}
	}
	return true
}

func holdsBatchesBelow(list segments.List, limit int64) bool {
	i := slices.IndexFunc(list, func(s *segment.Segment) bool { return s.Size() > 0 })
	return i >= 0 && list[i].Base() < limit
}

// listAborted finds the aborted transactions that overlap the range, which lies in the first segment.
// With an error it names the segment at fault.
func (r *Range) listAborted(list segments.List, q segment.Query) (*segment.Segment, error) {
	bound, complete := int64(-1), false
	for _, s := range list {
		if !s.HasAborts() {
			continue
		}
		var err error
		if bound < 0 {
			if bound, err = list[0].OffsetBound(&r.bytes); err != nil {
				return list[0], err
			}
			bound = min(bound, q.Limit)
		}
		err = s.ScanAborts(q.Offset, func(e index.AbortEntry) bool {
			if e.FirstOffset < bound {
				r.Aborted = append(r.Aborted, AbortedTxn{ProducerID: e.ProducerID, FirstOffset: e.FirstOffset})
			}
			complete = e.LastStable >= bound
			return !complete
		})
		if err != nil {
			return s, fmt.Errorf("%w: %w", errListingAborts, err)
		}
		if complete {
			break
		}
	}
	return nil, nil
}

var errListingAborts = errors.New("list aborted transactions")

// maxReindexings lets one read mend the indexes of its segment, and those of aborts in two more.
const maxReindexings = 3

// reading runs read on one consistent view of the log. With an error, read
// names the segment at fault, if any; a bad index there is rebuilt for another try.
func (l *Log) reading(read func(segments.List, Bounds) (*segment.Segment, error)) error {
	suspect, err := l.readOnce(read)
	for range maxReindexings {
		if suspect == nil || !errors.Is(err, index.ErrCorrupt) {
			break
		}
		if err = l.reindex(suspect, err); err == nil {
			suspect, err = l.readOnce(read)
		}
	}
	if err == nil || suspect == nil {
		return err
	}
	return fmt.Errorf("read %s: %w", l.partition, l.readFault(err))
}

func (l *Log) readOnce(read func(segments.List, Bounds) (*segment.Segment, error)) (*segment.Segment, error) {
	l.local.Segments.BeginRead()
	defer l.local.Segments.EndRead()
	l.mu.Lock()
	err, bounds := l.checkLocked(), l.boundsLocked()
	l.mu.Unlock()
	if err != nil {
		return nil, err
	}
	return read(l.list(), bounds) // A roll since then has only added a segment.
}

func (l *Log) reindex(s *segment.Segment, cause error) error {
	version := s.Version()
	return l.exclusively(func() error {
		switch {
		case l.check() != nil || l.list().At(s.Base()) != s || s.Version() != version: // Another reader has been first.
			return nil
		case errors.Is(cause, errListingAborts):
			return l.rebuildAborts(s, cause)
		}
		return l.rebuildIndex(s, cause)
	})
}

// rebuildIndex needs the log exclusively. On a full disk the new entries serve from memory.
func (l *Log) rebuildIndex(s *segment.Segment, cause error) error {
	return l.local.Segments.WithoutReaders(func() error {
		rebuilt, err := s.Reindex(l.config.Load().IndexIntervalBytes)
		if rebuilt {
			l.local.Logger.Warn("rebuilt an offset index and a time index", "cause", cause)
		}
		if vfs.IsFull(err) {
			return nil
		}
		return err
	})
}

// rebuildAborts needs the log exclusively.
func (l *Log) rebuildAborts(s *segment.Segment, cause error) error {
	if len(s.Holes()) > 0 {
		return fmt.Errorf("%w: %s; it can be rebuilt once %s is mended", ErrCorruptLog, cause.Error(), s.Path())
	}
	if err := l.local.RebuildAborts(s); err != nil && !vfs.IsFull(err) {
		return err
	}
	l.local.Logger.Warn("rebuilt an index of aborted transactions", "cause", cause)
	return nil
}
