package simulation

import (
	"path/filepath"
	"slices"
	"strings"

	"github.com/millrace-broker/millrace/internal/logdir"
	"github.com/millrace-broker/millrace/internal/vfs"
	"github.com/millrace-broker/millrace/segment"
	"github.com/millrace-broker/millrace/segment/batch"
)

// A log with a hole can win an election over a shorter one that has what it lacks. Those records are stranded:
// they may not be served, but they stay on that replica's disk, in its log or in a copy that is set aside.

// damage notes that a replica may have lost any of its records.
func (t *topic) damage(id int32) { t.damaged[id], t.stranded[id] = true, nil }

// strand notes which replicas hold the committed records of a range of offsets.
func (t *topic) strand(from, to int) {
	for offset := from; offset < to; offset++ {
		for _, n := range t.nodes {
			if value := t.committed[offset]; n.keeps(int64(offset), value) {
				t.note("STRANDED on %d: offset %d", n.id, offset)
				if t.stranded[n.id] == nil {
					t.stranded[n.id] = map[int64]string{}
				}
				t.stranded[n.id][int64(offset)] = value
			}
		}
	}
}

func (t *topic) checkStranded(id int) {
	if len(t.stranded[id]) == 0 {
		return
	}
	n := t.nodes[id]
	assigned := slices.Contains(t.assignment().Replicas, n.id)
	for offset, value := range t.stranded[id] {
		if !assigned || offset < t.mirrors[id].bounds.Start {
			delete(t.stranded[id], offset) // An operator has had it deleted.
		} else if !n.keeps(offset, value) {
			t.broken("broker %d has erased the committed offset %d, which a log with a hole lacks", id, offset)
		}
	}
}

// keeps reports whether a record is in the replica's log, or in a copy of it that is set aside.
func (n *machine) keeps(offset int64, value string) bool {
	dirs, _ := n.disk.ReadDir(logDir) // none, on a new disk
	for _, dir := range dirs {
		aside := strings.HasPrefix(dir.Name, partition.String()+".") && strings.HasSuffix(dir.Name, string(logdir.Stray))
		if dir.Name != partition.String() && !aside {
			continue
		}
		files, err := n.disk.ReadDir(filepath.Join(logDir, dir.Name))
		n.must(err)
		for _, file := range files {
			if strings.HasSuffix(file.Name, segment.LogSuffix) && n.segmentHas(filepath.Join(logDir, dir.Name, file.Name), offset, value) {
				return true
			}
		}
	}
	return false
}

func (n *machine) segmentHas(path string, offset int64, value string) bool {
	data, _ := vfs.ReadFile(n.disk, path) // one that cannot be read has nothing
	for b, rest, err := batch.Next(data); err == nil; b, rest, err = batch.Next(rest) {
		for record, err := range b.Records(len(data)) {
			if err == nil && record.Offset == offset && string(record.Value) == value {
				return true
			}
		}
	}
	return false
}
