package recordlog

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"time"

	"github.com/millrace-broker/millrace/engine"
	"github.com/millrace-broker/millrace/engine/internal/readonly"
	"github.com/millrace-broker/millrace/segment/batch"
)

// Oldest stands for the offset of the oldest record that a log still has.
const Oldest = -1

// commitPatience is three times the interval at which a broker writes down what is committed.
const commitPatience = 15 * time.Second

// Reader reads a log. It shows what a consumer with isolation.level=read_committed would be given, and checks every
// checksum. Offsets rise, with gaps where records were compacted or transactions ended.
type Reader struct{ source source }

// source is a log that this program has open, or the files of another's.
type source interface {
	// Bounds tells apart the records that are committed from those that may yet be taken back.
	Bounds() (start, committed, end int64, err error)
	// Batches yields from the one that reaches from, up to a batch's end. Each is valid until the next.
	Batches(from, to int64) iter.Seq2[batch.Batch, error]
	// Await returns when more than offset may be committed.
	Await(ctx context.Context, offset int64) error
	OffsetForTime(ms int64) (offset int64, found bool, err error)
}

// OpenReader reads a partition in the log directory of a broker, Millrace or Kafka, or of a [Log], whose partition
// is 0. The owner may be running. A Reader locks and writes nothing, and needs no closing.
//
// A broker writes down every 5 seconds what is committed, so its newest records can take that long to appear.
func OpenReader(dir, topic string, partition int32) (*Reader, error) {
	log, err := readonly.Open(dir, engine.Partition{Topic: topic, Index: partition})
	if err != nil {
		return nil, err
	}
	return &Reader{source: log}, nil
}

// Bounds returns the offset of the oldest record, and the one after the newest that can be read.
func (r *Reader) Bounds() (start, end int64, err error) {
	start, end, _, err = r.source.Bounds()
	return start, end, err
}

// OffsetAt returns the offset of the first record whose time is not before t, or the end if there is none.
func (r *Reader) OffsetAt(t time.Time) (int64, error) {
	_, _, end, err := r.source.Bounds()
	if err != nil {
		return 0, err
	}
	if t.UnixMilli() < 0 { // No index has such times.
		for record, err := range r.Records(Oldest) {
			if err != nil || record.Time.UnixMilli() >= t.UnixMilli() {
				return record.Offset, err
			}
		}
		return end, nil
	}
	offset, found, err := r.source.OffsetForTime(t.UnixMilli())
	if !found {
		return end, err
	}
	return min(offset, end), err
}

// Records yields the records from an offset, or from [Oldest], to where the log ends now or an open transaction
// begins. It ends after yielding an error.
func (r *Reader) Records(from int64) iter.Seq2[Record, error] {
	return func(yield func(Record, error) bool) {
		c := cursor{source: r.source, next: from, yield: yield}
		if err := c.readToEnd(); err != nil && !errors.Is(err, errStopped) {
			yield(Record{}, err)
		}
	}
}

// Follow is Records that goes on to wait for new records. It ends without an error when ctx does.
func (r *Reader) Follow(ctx context.Context, from int64) iter.Seq2[Record, error] {
	return func(yield func(Record, error) bool) {
		c := cursor{source: r.source, next: from}
		c.yield = func(record Record, _ error) bool { return ctx.Err() == nil && yield(record, nil) }
		if err := c.follow(ctx); !errors.Is(err, errStopped) && ctx.Err() == nil {
			yield(Record{}, err)
		}
	}
}

var errStopped = errors.New("the loop has ended")

// cursor is one loop over a log.
type cursor struct {
	source source
	yield  func(Record, error) bool

	next, committed, end int64
	outcomes             outcomes
	copier               copier
}

func (c *cursor) readToEnd() error {
	err := c.locate()
	for end := c.end; err == nil; end = min(end, c.end) {
		if err := c.read(min(c.committed, end)); err != nil || c.committed >= end {
			return err
		}
		err = c.awaitCommit()
	}
	return err
}

// awaitCommit keeps a broker's newest records from being left out in silence.
func (c *cursor) awaitCommit() error {
	ctx, cancel := context.WithTimeout(context.Background(), commitPatience)
	defer cancel()
	for before := c.committed; c.committed == before && c.committed < c.end; {
		if c.source.Await(ctx, before) != nil {
			return fmt.Errorf("the records from offset %d on are not known to be committed: "+
				"the broker is down, or lacks replicas in sync", before)
		}
		if err := c.locate(); err != nil {
			return err
		}
	}
	return nil
}

func (c *cursor) follow(ctx context.Context) error {
	for {
		if err := c.locate(); err != nil {
			return err
		}
		if err := c.read(c.committed); err != nil {
			return err
		}
		if err := c.source.Await(ctx, c.committed); err != nil {
			return err
		}
	}
}

// locate finds the log's bounds, and makes sure that the cursor is within them.
func (c *cursor) locate() (err error) {
	var start int64
	if start, c.committed, c.end, err = c.source.Bounds(); err != nil {
		return err
	}
	if c.next == Oldest {
		c.next = start
	}
	if c.next < start || c.next > c.end {
		return fmt.Errorf("%w: %d is not between %d and %d", ErrOutOfRange, c.next, start, c.end)
	}
	return nil
}

// read yields the records below an offset, but stops at a transaction that is open.
func (c *cursor) read(to int64) error {
	for b, err := range c.source.Batches(c.next, to) {
		if err != nil {
			return err
		}
		wanted := !b.IsControl()
		if wanted && b.IsTransactional() {
			marker, decided, err := c.outcomes.of(b, c.source, c.committed)
			if !decided {
				return err
			}
			wanted = marker.commit
		}
		if wanted {
			if err := c.readBatch(b); err != nil {
				return err
			}
		}
		c.next = b.LastOffset() + 1
	}
	c.next = max(c.next, to)
	return nil
}

func (c *cursor) readBatch(b batch.Batch) error {
	var own Record
	for record, err := range b.Records(readonly.MaxDecompressedBytes) {
		if err != nil {
			return fmt.Errorf("%w: the batch that ends at offset %d: %w", engine.ErrCorruptLog, b.LastOffset(), err)
		}
		if record.Offset < c.next {
			continue
		}
		if c.copier.copy(&own, &record); !c.yield(own, nil) {
			return errStopped
		}
	}
	return nil
}
