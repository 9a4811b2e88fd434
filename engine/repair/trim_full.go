package repair

import (
	"errors"
	"fmt"
	"slices"

	"github.com/millrace-broker/millrace/engine/internal/journal"
	"github.com/millrace-broker/millrace/internal/logdir"
	"github.com/millrace-broker/millrace/internal/vfs"
)

// trimToFit is for a disk that has no room for the records which only the journal has.
// The whole segments that the trim drops go first, and then the journal is applied.
func (t *target) trimToFit(opts Options, do trimmer) (Trimmed, error) {
	listing, err := logdir.List(t.fs, t.dir.path)
	if err != nil {
		return Trimmed{}, err
	}
	preview := *t
	if _, preview.fs, err = journal.Preview(t.fs, t.dir.path, listing.Logs); err != nil {
		return Trimmed{}, err
	}
	planned, err := preview.trim(do, true)
	if err != nil {
		return Trimmed{}, err
	}
	p, err := t.open(t.partitions[0])
	if err != nil {
		return Trimmed{}, err
	}
	// From the outside in, so that the log never has a hole.
	later := slices.Clone(p.segments[p.floor(planned.End)+1:])
	slices.Reverse(later)
	for _, f := range slices.Concat(p.segments[:p.floor(planned.Start)], later) {
		if err := p.removeWithSnapshot(f); err != nil {
			return Trimmed{}, err
		}
	}
	j, err := t.applyJournal(opts)
	if vfs.IsFull(err) {
		return Trimmed{}, fmt.Errorf("%w; dropping whole segments has not freed enough: trim more, here or in another partition", err)
	} else if err != nil {
		return Trimmed{}, err
	}
	planned.Journal = j.Findings
	_, err = t.trim(do, false)
	return planned, err
}

func (p *partition) removeWithSnapshot(f segmentFile) error {
	return errors.Join(p.remove(f.sibling(logdir.SnapshotSuffix)), p.removeSegment(f))
}
