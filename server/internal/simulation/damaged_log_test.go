package simulation

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/millrace-broker/millrace/engine/repair"
	"github.com/millrace-broker/millrace/internal/vfs"
	"github.com/millrace-broker/millrace/internal/vfs/memfs"
)

var damages = []fault{
	{"loses a segment", 15, func(p *process) { p.crashAndLead(p.removeSegment) }},
	{"has a segment repaired", 15, func(p *process) { p.crashAndLead(p.corruptAndRepair) }},
}

// damagedLog adds to the usual faults a stopped replica that loses records from the middle of its log.
// In the end every replica must have them again.
func damagedLog(w *world) {
	w.segmentBytes = 150 // two records
	w.createTopic()
	w.suffer(slices.Concat(faults, damages))
	w.recover()
	for _, id := range w.topic.state.ISR {
		if lacking := w.topic.firstLacking(id); lacking >= 0 {
			w.broken("broker %d is in sync, at rest, without the committed offset %d", id, lacking)
		}
	}
}

// crashAndLead damages one closed segment, neither the first nor the last, and later has the replica preferred as leader.
func (p *process) crashAndLead(damage func(segment string)) {
	n := p.machine
	p.crash(func(disk *memfs.FS) *memfs.FS {
		if segments := n.segments(); len(segments) > 2 {
			segment := segments[1+n.rng.IntN(len(segments)-2)]
			n.note("%s is damaged", segment)
			damage(segment)
			n.after(n.upTo(2*time.Second), nil, fmt.Sprint(n.id, " asks to lead"), n.askToLead)
		}
		return disk
	})
}

func (n *machine) askToLead() {
	if p := n.process; p != nil {
		others := slices.DeleteFunc(slices.Clone(n.topic.state.ISR), func(id int32) bool { return id == n.id })
		p.ask(reassignment(append([]int32{n.id}, others...)), p.electPreferred)
	}
}

// segments returns the paths of the replica's segments, in order.
func (n *machine) segments() (paths []string) {
	dir := filepath.Join(logDir, partition.String())
	entries, _ := n.disk.ReadDir(dir) // none, if the broker is no replica
	for _, entry := range entries {
		if strings.HasSuffix(entry.Name, ".log") {
			paths = append(paths, filepath.Join(dir, entry.Name))
		}
	}
	slices.Sort(paths)
	return paths
}

// removeSegment takes the indexes too, half the time.
func (n *machine) removeSegment(path string) {
	n.must(n.disk.Remove(path))
	if n.chance(50) {
		for _, suffix := range []string{".index", ".timeindex"} {
			_ = n.disk.Remove(strings.TrimSuffix(path, ".log") + suffix) // it may not have been written
		}
	}
}

// corruptAndRepair spoils the last batch of a segment, and has the offline repair cut it.
func (n *machine) corruptAndRepair(path string) {
	info, err := n.disk.Stat(path)
	n.must(err)
	if info.Size == 0 {
		return
	}
	file, err := n.disk.Open(path, os.O_RDWR)
	n.must(err)
	_, err = file.WriteAt([]byte{0xff}, info.Size-1)
	n.must(err, file.Close())
	var options repair.Options
	vfs.Choose(&options, n.disk)
	_, err = repair.Repair(n.t.Context(), logDir, options)
	n.must(err)
}
