package repair

import (
	"errors"
	"slices"

	"github.com/millrace-broker/millrace/engine/internal/producers"
	"github.com/millrace-broker/millrace/internal/logdir"
	"github.com/millrace-broker/millrace/internal/vfs"
	"github.com/millrace-broker/millrace/segment/batch"
)

// checkSnapshots keeps every well-formed snapshot, also one after lost offsets:
// it knows the sequence numbers and the outcomes that were lost with them.
func (s *survey) checkSnapshots() error {
	for _, offset := range s.snapshots {
		path := s.pathOf(offset, logdir.SnapshotSuffix)
		if s.only != "" && s.only != path {
			continue
		}
		_, err := producers.ReadSnapshot(s.fs, path, offset)
		switch {
		case s.readWhole() && offset > s.nextOffset() && len(s.segments) > 0 && !s.dir.live:
			s.findings = append(s.findings, Finding{File: path, Problem: "it lies beyond the end of the log", Remedy: "remove it"})
			s.then(func() error { return s.remove(path) })
		case errors.Is(err, logdir.ErrMalformed):
			s.damage(Finding{File: path, Problem: err.Error(), Remedy: "rebuild it"})
			s.then(func() error { return s.rebuildSnapshot(offset) })
		case err != nil:
			return err
		}
	}
	// After a clean stop Kafka may take the lack of a snapshot for a lack of producers.
	if s.readWhole() && s.clean && s.hasProducers && !slices.Contains(s.snapshots, s.end) && s.end > s.start() {
		s.damage(Finding{File: s.pathOf(s.end, logdir.SnapshotSuffix), Problem: missing, Remedy: "rebuild it"})
		s.then(func() error { return s.rebuildSnapshot(s.end) })
	}
	return nil
}

// producersAt replays the log as it now is on disk, from the last good snapshot up to offset.
func (p *partition) producersAt(offset int64) (state producers.State, err error) {
	if p, err = (&target{fs: p.fs, dir: p.dir}).open(p.path); err != nil {
		return state, err
	}
	load := func(at int64) (bool, error) {
		entries, err := producers.ReadSnapshot(p.fs, p.pathOf(at, logdir.SnapshotSuffix), at)
		if err == nil {
			state = producers.Restore(entries)
		}
		return err == nil, nil // Whatever is wrong with it, the batches can stand in.
	}
	err = state.Replay(none, offset, p.snapshots, load, func(from, to int64) error { return p.applyBatches(&state, from, to) })
	return state, err
}

// applyBatches differs from a broker's scan in that it needs no index and goes on after damage.
func (p *partition) applyBatches(state *producers.State, from, to int64) error {
	for _, f := range p.segments[p.floor(from):] {
		if max(f.base, from) >= to {
			break
		}
		err := readBatches(p.fs, f, func(_ int64, b batch.Batch) error {
			if b.LastOffset() >= to {
				return errStop
			}
			if b.LastOffset() >= from {
				state.Apply(b)
			}
			return nil
		})
		if err != nil {
			return err
		}
	}
	return nil
}

func (p *partition) rebuildSnapshot(offset int64) error {
	state, err := p.producersAt(offset)
	if err != nil {
		return err
	}
	return p.writeSnapshot(offset, &state)
}

func (p *partition) writeSnapshot(offset int64, state *producers.State) error {
	return vfs.ReplaceFile(p.fs, p.pathOf(offset, logdir.SnapshotSuffix), producers.EncodeSnapshot(state.Snapshot()))
}
