package repair

import (
	"errors"
	"fmt"
	"path/filepath"

	"github.com/millrace-broker/millrace/engine/internal/epochs"
	"github.com/millrace-broker/millrace/internal/logdir"
	"github.com/millrace-broker/millrace/internal/vfs"
	"github.com/millrace-broker/millrace/segment/batch"
)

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
		c.stretches = append(c.stretches, stretch{b.LeaderEpoch(), Span{First: b.BaseOffset(), Last: b.LastOffset()}})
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
	stored, err := s.readEpochs()
	var found *Finding
	switch {
	case errors.Is(err, logdir.ErrMalformed):
		found = &Finding{Problem: err.Error()}
	case vfs.IgnoreMissing(err) != nil:
		return err
	default:
		found = s.compareEpochs(stored, right)
		if found != nil && err != nil {
			found = &Finding{Problem: missing}
		}
	}
	if found != nil {
		found.File, found.Remedy = s.epochsPath(), "rebuild it"
		s.damage(*found)
		s.then(func() error { return vfs.ReplaceFile(s.fs, s.epochsPath(), right.Encode()) })
	}
	return nil
}

func (p *partition) epochsPath() string { return filepath.Join(p.path, logdir.EpochCheckpoint) }

func (p *partition) readEpochs() (epochs.History, error) {
	data, err := logdir.ReadText(p.fs, p.epochsPath())
	if err != nil {
		return nil, err
	}
	return epochs.Decode(data)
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
				problem := fmt.Sprintf("it gives leader epoch %d where the batches have %d", stored.At(offset), st.epoch)
				return &Finding{Offsets: &st.Span, Problem: problem}
			}
		}
	}
	return nil
}
