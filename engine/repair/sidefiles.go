package repair

import (
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"

	"github.com/millrace-broker/millrace/engine/internal/epochs"
	"github.com/millrace-broker/millrace/engine/internal/producers"
	"github.com/millrace-broker/millrace/internal/logdir"
	"github.com/millrace-broker/millrace/internal/vfs"
	"github.com/millrace-broker/millrace/segment"
	"github.com/millrace-broker/millrace/segment/batch"
)

// readWhole reports whether the survey has seen every batch, and so knows where the log ends.
func (s *survey) readWhole() bool { return s.only == "" || kindOf(s.only) == epochCheckpoint }

// checkCheckpoints holds the partition's entries against the end of its log.
func (s *survey) checkCheckpoints() {
	if !s.readWhole() || s.dir.live || s.swapping {
		return
	}
	synced := s.checkpoint(logdir.RecoveryPointCheckpoint)
	if len(s.segments) == 0 {
		if synced > s.start() && synced < noLimit {
			s.damage(Finding{
				File: s.path, Offsets: &Span{s.start(), synced - 1}, Lost: true,
				Problem: "it has no segments", Remedy: "start an empty one after the lost offsets",
			})
			s.then(func() error { return s.createSegment(synced) })
		}
		return
	}
	beyond := func(name string, offset, instead int64) {
		s.damage(Finding{
			File:    filepath.Join(s.dir.path, name),
			Problem: fmt.Sprintf("it has offset %d for %v, whose log ends at %d", offset, s.name, s.end), Remedy: fmt.Sprint("set it to ", instead),
		})
		s.then(func() error { return s.setCheckpoint(name, instead) })
	}
	if synced > s.end {
		beyond(logdir.RecoveryPointCheckpoint, synced, s.end)
	}
	// A broker would erase the whole log. After a crash that is right: the tail that was deleted had not been synced.
	if start := s.checkpoint(logdir.LogStartCheckpoint); start > s.end && s.clean {
		beyond(logdir.LogStartCheckpoint, start, s.segments[0].base)
	}
}

func (p *partition) createSegment(base int64) error {
	created := segment.New(vfs.NewCache(p.fs, 1, 0), p.path, base, "")
	defer created.Close()
	if err := created.Create(); err != nil {
		return err
	}
	commit := vfs.Commit{FS: p.fs}
	created.SyncIn(&commit)
	commit.SyncDir(p.path)
	return commit.Run()
}

// epochCheck gathers the stretches of a log that were written under one leader epoch.
type epochCheck struct{ stretches []stretch }

type stretch struct {
	epoch int32
	Span
}

func (c *epochCheck) see(b batch.Batch) {
	if last := len(c.stretches) - 1; last >= 0 && c.stretches[last].epoch == b.LeaderEpoch() {
		c.stretches[last].Last = b.LastOffset()
	} else if b.LeaderEpoch() >= 0 {
		c.stretches = append(c.stretches, stretch{b.LeaderEpoch(), Span{b.BaseOffset(), b.LastOffset()}})
	}
}

func (s *survey) checkEpochs() error {
	if !s.readWhole() {
		return nil
	}
	var right epochs.History
	for _, st := range s.epochs.stretches {
		right.Assign(st.epoch, st.First)
	}
	path := filepath.Join(s.path, logdir.EpochCheckpoint)
	data, err := vfs.ReadFile(s.fs, path)
	absent := errors.Is(err, fs.ErrNotExist)
	if err != nil && !absent {
		return err
	}
	var found *Finding
	if stored, err := epochs.Decode(data); err != nil {
		found = &Finding{Problem: err.Error()}
	} else if found = s.compareEpochs(stored, right); found != nil && absent {
		found = &Finding{Problem: missing}
	}
	if found != nil {
		found.File, found.Remedy = path, "rebuild it"
		s.damage(*found)
		s.then(func() error { return vfs.ReplaceFile(s.fs, path, right.Encode()) })
	}
	return nil
}

// compareEpochs allows the stored history to hold epochs in which nothing was written.
func (s *survey) compareEpochs(stored, right epochs.History) *Finding {
	start := s.start()
	if !s.clean && len(stored) > 0 {
		start = max(start, stored[0].Start) // The checkpoint of the log's start may lag.
	}
	for _, st := range s.epochs.stretches {
		if right.At(st.Last) != st.epoch {
			s.note(s.path, "the batches at %v have leader epoch %d, and later ones a lower", st.Span, st.epoch)
			continue
		}
		lagging := !s.clean && st.epoch > stored.Latest() && st.First >= s.segments[len(s.segments)-1].base
		for _, offset := range []int64{max(st.First, start), st.Last} {
			if st.Last >= start && !lagging && stored.At(offset) != st.epoch {
				return &Finding{Offsets: &st.Span, Problem: fmt.Sprintf("it gives leader epoch %d where the batches have %d", stored.At(offset), st.epoch)}
			}
		}
	}
	return nil
}

func (s *survey) checkMetadata() error {
	path := filepath.Join(s.path, logdir.MetadataFile)
	data, err := vfs.ReadFile(s.fs, path)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		if s.checkpointed {
			s.note(path, missing+"; the broker writes it when the controller names the topic's id")
		}
	case err != nil:
		return err
	default:
		if _, err := logdir.DecodeMetadata(data); err != nil {
			s.damage(Finding{File: path, Problem: err.Error(), Remedy: "remove it; the broker writes it anew", SavedAs: path + malformedSuffix})
			s.then(func() error { return keepCopy(s.fs, path) }, func() error { return s.remove(path) })
		}
	}
	return nil
}

// checkSnapshots keeps every well-formed snapshot, also one after lost offsets:
// it knows the sequence numbers and the outcomes that were lost with them.
func (s *survey) checkSnapshots() error {
	hasLast := false
	for _, f := range s.snapshots {
		if s.only != "" && s.only != f.path {
			continue
		}
		hasLast = hasLast || f.offset == s.end
		_, err := readSnapshot(s.fs, f)
		switch {
		case s.readWhole() && f.offset > s.end && len(s.segments) > 0 && !s.dir.live:
			s.findings = append(s.findings, Finding{File: f.path, Problem: "it lies beyond the end of the log", Remedy: "remove it"})
			s.then(func() error { return s.remove(f.path) })
		case errors.Is(err, logdir.ErrMalformed):
			s.damage(Finding{File: f.path, Problem: err.Error(), Remedy: "rebuild it"})
			s.then(func() error { return s.rebuildSnapshot(f.offset) })
		case err != nil:
			return err
		}
	}
	// After a clean stop Kafka may take the lack of a snapshot for a lack of producers.
	if s.readWhole() && s.clean && s.hasProducers && !hasLast && s.end > s.start() {
		s.damage(Finding{File: s.pathOf(s.end, logdir.SnapshotSuffix), Problem: missing, Remedy: "rebuild it"})
		s.then(func() error { return s.rebuildSnapshot(s.end) })
	}
	return nil
}

func readSnapshot(fsys vfs.FS, f offsetFile) ([]producers.SnapshotEntry, error) {
	data, err := vfs.ReadFile(fsys, f.path)
	if err != nil {
		return nil, err
	}
	entries, err := producers.DecodeSnapshot(data)
	for _, e := range entries {
		if last := max(e.LastOffset, e.TxnFirstOffset); last >= f.offset {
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
	for _, f := range slices.Backward(p.snapshots) {
		if f.offset > offset {
			continue
		}
		if entries, err := readSnapshot(p.fs, f); err == nil {
			state, from = producers.Restore(entries), f.offset
			break
		}
	}
	for _, f := range p.segments[p.floor(from):] {
		if f.base >= offset || from == offset || err != nil {
			break
		}
		err = read(p.fs, f, none, func(piece *piece) error {
			switch b := piece.batch; {
			case b == nil || b.LastOffset() < from:
			case b.LastOffset() >= offset:
				return errStop
			default:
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
