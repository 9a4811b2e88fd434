package repair

import (
	"errors"
	"fmt"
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
		_, err := readSnapshot(s.fs, path, offset)
		switch {
		case s.readWhole() && offset > s.end && len(s.segments) > 0 && !s.dir.live:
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

func readSnapshot(fsys vfs.FS, path string, offset int64) ([]producers.SnapshotEntry, error) {
	data, err := vfs.ReadFile(fsys, path)
	if err != nil {
		return nil, err
	}
	entries, err := producers.DecodeSnapshot(data)
	for _, e := range entries {
		if last := max(e.LastOffset, e.TxnFirstOffset); last >= offset {
			return nil, fmt.Errorf("%w: producer %d is at offset %d, beyond the snapshot's own", logdir.ErrMalformed, e.ProducerID, last)
		}
	}
	return entries, err
}

// producersAt replays the log as it now is on disk, from the last good snapshot up to offset.
func (p *partition) producersAt(offset int64) (state producers.State, err error) {
	if p, err = (&target{fs: p.fs, dir: p.dir}).open(p.path); err != nil {
		return state, err
	}
	var from int64
	for _, at := range slices.Backward(p.snapshots) {
		if at > offset {
			continue
		}
		if entries, err := readSnapshot(p.fs, p.pathOf(at, logdir.SnapshotSuffix), at); err == nil {
			state, from = producers.Restore(entries), at
			break
		}
	}
	for _, f := range p.segments[p.floor(from):] {
		if f.base >= offset || from == offset || err != nil {
			break
		}
		err = readBatches(p.fs, f, func(_ int64, b batch.Batch) error {
			if b.LastOffset() >= offset {
				return errStop
			}
			if b.LastOffset() >= from {
				state.Apply(b)
			}
			return nil
		})
	}
	return state, err
}

func (p *partition) rebuildSnapshot(offset int64) error {
	state, err := p.producersAt(offset)
	if err != nil {
		return err
	}
	return p.writeSnapshot(offset, &state)
}

func (p *partition) writeSnapshot(offset int64, state *producers.State) error {
	path := p.pathOf(offset, logdir.SnapshotSuffix)
	if err := vfs.WriteFile(p.fs, path+workSuffix, producers.EncodeSnapshot(state.Snapshot())); err != nil {
		return err
	}
	return p.publish(path)
}
