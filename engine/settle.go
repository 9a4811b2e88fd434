package engine

import (
	"maps"
	"path/filepath"
	"slices"

	"github.com/millrace-broker/millrace/internal/logdir"
	"github.com/millrace-broker/millrace/internal/vfs"
)

// settle makes a new log's directory and topic id durable, and lists it in the inventory.
// Creation syncs nothing, so that all the new logs can share the cost here.
func (d *directory) settle(l *Log) error {
	d.settleMu.Lock()
	defer d.settleMu.Unlock()
	if l.settled.Load() {
		return nil
	}
	logs := slices.Collect(maps.Keys(d.unsettled))
	c := d.newCommit()
	d.planSettle(c, logs)
	if err := c.Run(); err != nil {
		return d.fault(err)
	}
	listed, err := d.enlist(logs)
	for _, l := range listed {
		l.settled.Store(true)
		delete(d.unsettled, l)
	}
	if l.settled.Load() {
		return nil // A list that found no room concerns the others.
	}
	return err
}

func (d *directory) planSettle(c *vfs.Commit, logs []*Log) {
	for _, l := range logs {
		if l.TopicID() != noTopicID {
			c.SyncFile(filepath.Join(l.path, logdir.MetadataFile))
		}
		c.SyncDir(l.path)
		c.SyncDir(d.path)
	}
}

func (d *directory) setUnsettled(l *Log, unsettled bool) {
	d.settleMu.Lock()
	defer d.settleMu.Unlock()
	l.settled.Store(!unsettled)
	if unsettled {
		d.unsettled[l] = struct{}{}
	} else {
		delete(d.unsettled, l)
	}
}
