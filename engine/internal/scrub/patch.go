package scrub

import (
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/millrace-broker/millrace/engine/internal/epochs"
	"github.com/millrace-broker/millrace/engine/internal/layout"
	"github.com/millrace-broker/millrace/engine/internal/salvage"
	"github.com/millrace-broker/millrace/segment"
	"github.com/millrace-broker/millrace/segment/batch"
)

// ErrDiffers means that another replica does not hold the batches that a hole has lost.
var ErrDiffers = errors.New("the other replica's batches are not those that were lost")

// Patch gathers another replica's batches for a hole, and takes only those that were there before: they must lie
// within its offsets, have the leader epochs of the log's history, and fill its bytes exactly.
//
// Batches that are compacted differently do not. If the other cleaner has come further, they may lack a tombstone or
// a marker for records that this log still has; if less far, they may hold records whose tombstone or marker is gone here.
type Patch struct {
	Hole segment.Hole
	// From is the first offset that is wanted. It is above the hole's if the log starts inside that.
	From   int64
	Epochs epochs.History
	// MayGrow is for a hole at the end of a file that may have been cut, in a log that was never compacted.
	// Batches from which nothing was removed may then be longer than the hole.
	MayGrow bool

	size    int64
	next    int64 // The offset after the last batch taken.
	thinned bool
	partial bool // Deleted batches at the start of the hole are left out.
}

// Fill writes the batches to draft, and returns the position in the segment at which they belong.
// Fetch returns the other replica's batches from the one that holds an offset on.
func (p *Patch) Fill(ctx context.Context, draft io.Writer, fetch func(offset int64) ([]byte, error)) (position int64, err error) {
	for p.next = p.From; p.next < p.Hole.To; {
		if err := ctx.Err(); err != nil {
			return 0, err
		}
		asked := p.next
		data, err := fetch(asked)
		if err == nil {
			err = p.takeAll(data, draft)
		}
		if err == nil && p.next == asked {
			err = errors.New("the other replica sent no whole batch")
		}
		if err != nil {
			return 0, fmt.Errorf("at offset %d: %w", p.next, err)
		}
	}
	// Without the size to go by, only batches from which nothing was removed are known to be right.
	switch lost := p.Hole.End - p.Hole.Position; {
	case p.size == lost, p.size > lost && !p.thinned:
		return p.Hole.Position, nil
	case p.partial && !p.thinned:
		return p.Hole.End - p.size, nil
	default:
		return 0, fmt.Errorf("%w: they have %d bytes, not %d", ErrDiffers, p.size, lost)
	}
}

// room returns how many bytes the batches may have.
func (p *Patch) room() int64 {
	if p.MayGrow && !p.partial {
		return max(p.Hole.End, segment.MaxSpan) - p.Hole.Position
	}
	return p.Hole.End - p.Hole.Position
}

func (p *Patch) takeAll(data []byte, draft io.Writer) error {
	for len(data) > 0 && p.next < p.Hole.To {
		b, rest, err := batch.Next(data)
		if errors.Is(err, batch.ErrPartial) {
			break
		}
		if err == nil {
			err = b.CheckCRC()
		}
		if err == nil {
			err = p.take(b, draft)
		}
		if err != nil {
			return err
		}
		data = rest
	}
	return nil
}

func (p *Patch) take(b batch.Batch, draft io.Writer) error {
	first, lowest := salvage.FirstOffset(b), p.next
	if p.size == 0 {
		lowest, p.partial = p.Hole.From, p.From > p.Hole.From
	}
	switch {
	case p.size == 0 && b.LastOffset() < p.next:
		return nil
	case first >= p.Hole.To:
		p.next, p.thinned = p.Hole.To, true
		return nil
	case first < lowest || b.LastOffset() < first || b.LastOffset() >= p.Hole.To:
		return fmt.Errorf("%w: one has offsets %d to %d", ErrDiffers, first, b.LastOffset())
	case contradicts(p.Epochs, b):
		return fmt.Errorf("%w: one has leader epoch %d, not %d", ErrDiffers, b.LeaderEpoch(), p.Epochs.At(b.BaseOffset()))
	case p.size+int64(len(b)) > p.room():
		return fmt.Errorf("%w: they have more than %d bytes", ErrDiffers, p.room())
	}
	p.thinned = p.thinned || layout.Thinned(b, p.next) || layout.IsStandIn(b)
	p.size, p.next = p.size+int64(len(b)), b.LastOffset()+1
	_, err := draft.Write(b)
	return err
}
