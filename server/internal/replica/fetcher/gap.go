package fetcher

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/millrace-broker/millrace/internal/wire"
	"github.com/millrace-broker/millrace/segment/batch"
)

// A batch whose offset has rotted upwards seems to follow a gap. The topic's policy cannot tell, as any log may once have
// been compacted. But a false gap makes the batch claim the offsets of those after it, or ones beyond the leader's log.

// gap is an answer's first batch, which follows a gap that nothing in the answer bears out.
type gap struct {
	follow        *following
	header        batch.Batch
	highWatermark int64
}

func gapIn(answer *kmsg.FetchResponseTopicPartition, follow *following) (g gap, inDoubt bool) {
	b, rest, err := batch.Next(answer.RecordBatches)
	if err != nil || answer.ErrorCode != 0 || !skips(b, follow.asked.Offset) {
		return g, false
	}
	header := b[:min(len(b), batch.HeaderSize)]
	_, checked := wire.CatchUpIn(&answer.UnknownTags) // Millrace looks at the batch after it before it sends one.
	if checked || leavesRoom(rest, b) || bytes.Equal(header, follow.confirmed) {
		return g, false
	}
	return gap{follow: follow, header: bytes.Clone(header), highWatermark: answer.HighWatermark}, true
}

// leavesRoom reports whether records begin with enough of a batch to show that it lies above b.
func leavesRoom(records []byte, b batch.Batch) bool {
	return len(records) >= batch.PrefixSize && batch.Batch(records).BaseOffset() > b.LastOffset()
}

// examineGaps has each batch fetched again: at once if its gap is real, and otherwise after a pause.
func (f *fetcher) examineGaps(ctx context.Context, gaps []gap) {
	for _, g := range gaps {
		err := f.examine(ctx, g)
		if err == nil {
			g.follow.confirmed = g.header
		} else {
			err = fmt.Errorf("a batch at offset %d, where %d was due: %w", g.header.BaseOffset(), g.follow.asked.Offset, err)
		}
		f.reschedule(g.follow, err)
	}
}

var errFalseGap = errors.New("the leader's log may be damaged")

// examine reads the batch again, with room for the header after it. If it ends its segment there is none,
// and then a read at its last offset must not lead to a later segment.
func (f *fetcher) examine(ctx context.Context, g gap) error {
	if g.header.LastOffset() >= g.highWatermark {
		return f.examineUnreadable(ctx, g)
	}
	leader := Peer{Fetcher: f.opts.Fetcher, Link: f.link, Partition: g.follow.ID(), TopicID: g.follow.topicID}
	leader.PartitionMaxBytes = int32(min(int64(g.header.Size())+batch.HeaderSize, math.MaxInt32))
	for _, offset := range []int64{g.follow.asked.Offset, g.header.LastOffset()} {
		answer, err := leader.fetch(ctx, offset)
		if errors.Is(err, kerr.TopicAuthorizationFailed) {
			f.opts.Log.Warn("cannot make sure of a gap in a leader's log", "partition", g.follow.ID(), "leader", f.leader.ID, "error", err)
			return f.examineUnreadable(ctx, g)
		} else if err != nil {
			return err
		}
		b, rest, err := batch.Next(answer.RecordBatches)
		same := err == nil && bytes.HasPrefix(b, g.header)
		if !same {
			rest = answer.RecordBatches // An earlier release gives a lone empty batch to followers only.
		}
		if offset == g.follow.asked.Offset && leavesRoom(rest, g.header) {
			break
		}
		if !same || len(rest) > 0 {
			return fmt.Errorf("%w: another of its batches has the same offsets", errFalseGap)
		}
	}
	return nil
}

// examineUnreadable is for a batch that the leader gives to followers only. It goes by the bounds of the leader's log,
// and in doubt takes the gap for real: the high watermark may be waiting for this replica.
func (f *fetcher) examineUnreadable(ctx context.Context, g gap) error {
	// A new leader's high watermark can lie below what was compacted, but not below what was compacted of its own epoch.
	if asked := g.follow.asked; g.header.BaseOffset() > g.highWatermark && asked.LastFetchedEpoch == asked.LeaderEpoch {
		return fmt.Errorf("%w: nothing is compacted above its high watermark, %d", errFalseGap, g.highWatermark)
	}
	ends, err := f.listOffsets(ctx, []*following{g.follow}, latest)
	end := ends[g.follow.ID()]
	if err := cmp.Or(err, end.err); err != nil {
		return err
	}
	if g.header.LastOffset() >= end.offset {
		return fmt.Errorf("%w: it ends at offset %d", errFalseGap, end.offset)
	}
	return nil
}
