package engine

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math"
	"math/rand/v2"
	"os"
	"slices"

	"github.com/millrace-broker/millrace/engine/internal/layout"
	"github.com/millrace-broker/millrace/engine/internal/scrub"
	"github.com/millrace-broker/millrace/engine/internal/segments"
	"github.com/millrace-broker/millrace/internal/logdir"
	"github.com/millrace-broker/millrace/internal/vfs"
	"github.com/millrace-broker/millrace/segment"
	"github.com/millrace-broker/millrace/segment/batch"
)

// ErrCannotMend means that what another replica holds cannot stand in for a damaged stretch, as when
// the two are compacted differently. Another replica may do; otherwise the whole log must be copied again.
var ErrCannotMend = scrub.ErrDiffers

// A log keeps so many files of the damaged bytes that were mended, and so much of each stretch.
const (
	maxDamagedFiles = 4
	maxDamagedBytes = 4 << 20
)

// Mend replaces a damaged stretch by another replica's batches. Fetch returns those from the one that holds an offset
// on, and is called with no lock held. They must be the batches that were lost, or Mend fails with ErrCannotMend.
// Appends and reads go on meanwhile. It returns nil if the damage is gone, for whatever reason.
//
// Only the damaged bytes are written, in place and once all of the replacement has been checked. So a crash at any
// moment leaves no more damage than there was, and the indexes, the journal and the producers' state stay true.
func (l Replica) Mend(ctx context.Context, d Damage, fetch func(offset int64) ([]byte, error)) error {
	m := mending{scrubbedLog: scrubbedLog(l)}
	defer m.close()
	err := m.begin(d)
	if err == nil && m.draft != nil {
		err = m.run(ctx, fetch)
	}
	if err != nil {
		return fmt.Errorf("mend offsets %d to %d of %s: %w", d.From, d.To-1, l.partition, err)
	}
	return nil
}

// mending is one call of Mend.
type mending struct {
	scrubbedLog
	segment *segment.Segment
	patch   scrub.Patch
	draft   vfs.File // It has no name. Nil if there is nothing to mend.
	size    int64    // Of the draft.
}

func (m *mending) begin(d Damage) error {
	_, err := m.readOnce(func(list segments.List, bounds Bounds) (*segment.Segment, error) {
		m.segment = list.At(d.To - 1)
		for _, h := range m.segment.Holes() {
			if h.From < d.To && max(d.From, bounds.Start) < h.To {
				m.patch = scrub.Patch{Hole: h, From: max(h.From, bounds.Start), Epochs: m.local.Epochs.History()}
				compacted := m.config.Load().Compact || m.compaction.CleanedTo() > 0
				m.patch.MayGrow = !compacted && m.segment != list.Last() && h.End == m.segment.Size()
				return nil, m.createDraft()
			}
		}
		return nil, nil
	})
	return err
}

func (m *mending) createDraft() (err error) {
	if err := m.checkPresent(); err != nil {
		return err
	}
	path := m.local.Segments.Path(rand.Int64N(math.MaxInt64), logdir.DraftStage)
	if m.draft, err = m.dir.fs.Open(path, os.O_RDWR|os.O_CREATE|os.O_EXCL); err == nil {
		err = m.dir.fs.Remove(path)
	}
	return m.dir.fault(err)
}

// Write adds a batch to the draft.
func (m *mending) Write(p []byte) (int, error) {
	if m.isUnindexedAbort(p) {
		return 0, fmt.Errorf("%w: they abort a transaction, and the segment has lost its index of those", ErrCannotMend)
	}
	if err := m.dir.admit(int64(len(p)), claimBackground); err != nil {
		return 0, err
	}
	n, err := m.draft.WriteAt(p, m.size)
	m.size += int64(n)
	return n, m.dir.fault(err)
}

// isUnindexedAbort reports whether the next batch of the draft is an abort marker beyond what start-up found of the
// segment. Consumers would be given its transaction's records until the index was rebuilt.
func (m *mending) isUnindexedAbort(b batch.Batch) bool {
	if h := m.patch.Hole; !b.IsControl() || m.size+int64(len(b)) <= h.End-h.Position || m.segment.HasAborts() {
		return false
	}
	marker, err := b.Marker()
	return err == nil && !marker.Commit
}

func (m *mending) run(ctx context.Context, fetch func(offset int64) ([]byte, error)) error {
	position, err := m.patch.Fill(ctx, m, fetch)
	if err != nil {
		return err
	}
	if err := m.overwrite(position); err != nil {
		return err
	}
	grown := position+m.size > m.patch.Hole.End
	if grown {
		if err := m.lengthen(position + m.size); err != nil {
			return err
		}
	}
	// The hole stays until the disk has shown that it holds the batches. That also checks the indexes.
	for err = scrub.ErrChanged; errors.Is(err, scrub.ErrChanged); {
		err = m.recheck(ctx)
	}
	if err != nil {
		return err
	}
	if grown {
		if err := m.reindex(m.segment, errors.New("the segment has grown")); err != nil {
			return m.readFault(err)
		}
	}
	for _, d := range m.Damage() {
		if d.From < m.patch.Hole.To && m.patch.From < d.To {
			return fmt.Errorf("%w: they are still damaged: %s", ErrCorruptLog, d.Cause)
		}
	}
	m.dir.scrubbing.mended.Add(1)
	m.local.Logger.Info("mended a log", "from", m.patch.From, "to", m.patch.Hole.To-1, "bytes", m.size)
	return nil
}

// isPending reports whether the hole is still in the log. It needs the log's upkeep.
func (m *mending) isPending() bool {
	s := m.segment
	return m.check() == nil && m.list().At(s.Base()) == s && slices.Contains(s.Holes(), m.patch.Hole)
}

func (m *mending) lengthen(size int64) error {
	return m.exclusively(func() error {
		if !m.isPending() {
			return m.check()
		}
		return m.local.Segments.WithoutReaders(func() error {
			m.segment.Lengthen(size)
			return nil
		})
	})
}

// overwrite does nothing if the hole has gone meanwhile.
func (m *mending) overwrite(position int64) error {
	m.upkeep.lock()
	defer m.upkeep.unlock()
	if !m.isPending() {
		return m.check()
	}
	m.keepDamagedBytes()
	err := m.segment.Overwrite(position, io.NewSectionReader(m.draft, 0, m.size))
	if errors.Is(err, fs.ErrNotExist) {
		return nil // The check that follows finds the file gone, and makes it again.
	}
	return m.dir.fault(err)
}

func (m *mending) recheck(ctx context.Context) error {
	t, err := m.Target(m.patch.From)
	if err != nil {
		return err
	}
	found, err := scrub.Check(ctx, m.dir.fs, t)
	if err != nil {
		return err
	}
	return m.Report(t, found)
}

// keepDamagedBytes saves evidence of what went wrong. Mending matters more, so it ignores errors.
func (m *mending) keepDamagedBytes() {
	set, h := m.local.Segments, m.patch.Hole
	data := make([]byte, min(h.End-h.Position, maxDamagedBytes))
	err := vfs.With(set.FS, m.segment.Path(), os.O_RDONLY, func(f vfs.File) error {
		_, err := f.ReadAt(data, h.Position)
		return err
	})
	files, listErr := layout.List(set.FS, set.Dir())
	if err != nil || listErr != nil || vfs.AllZeros(data) || !m.dir.canSpare(int64(len(data))) || files.Has(h.From, logdir.DamagedSuffix) {
		return
	}
	kept := files.Offsets(logdir.DamagedSuffix)
	for _, offset := range kept[:max(len(kept)+1-maxDamagedFiles, 0)] {
		_ = set.FS.Remove(set.Path(offset, logdir.DamagedSuffix))
	}
	_ = vfs.WriteFile(set.FS, set.Path(h.From, logdir.DamagedSuffix), data)
}

func (m *mending) close() {
	if m.draft != nil {
		_ = m.draft.Close() // Nothing depends on it any more.
	}
}
