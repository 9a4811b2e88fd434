package engine

import (
	"maps"
	"slices"

	"github.com/millrace-broker/millrace/internal/logdir"
	"github.com/millrace-broker/millrace/internal/vfs"
)

// syncNewLogs makes a new log's directory and topic id durable, and lists it in the inventory.
// Creation syncs nothing, so that all the new logs can share the cost here.
func (d *directory) syncNewLogs(l *Log) error {
	d.newLogsMu.Lock()
	defer d.newLogsMu.Unlock()
	if l.nameDurable.Load() {
		return nil
	}
	logs := slices.Collect(maps.Keys(d.newLogs))
	c := d.newCommit()
	d.planNewLogSync(c, logs)
	if err := c.Run(); err != nil {
		return d.fault(err)
	}
	listed, err := d.enlist(logs)
	for _, l := range listed {
		l.nameDurable.Store(true)
		delete(d.newLogs, l)
	}
	if l.nameDurable.Load() {
		return nil // A list that found no room concerns the others.
	}
	return err
}

func (d *directory) planNewLogSync(c *vfs.Commit, logs []*Log) {
	for _, l := range logs {
		if l.TopicID().Known() && l.Size() == 0 { // Otherwise it was synced before the first record.
			c.SyncFile(l.local.Segments.File(logdir.MetadataFile))
		}
		c.SyncDir(l.local.Segments.Dir())
		c.SyncDir(d.path)
	}
}

func (d *directory) setNew(l *Log, isNew bool) {
	d.newLogsMu.Lock()
	defer d.newLogsMu.Unlock()
	l.nameDurable.Store(!isNew)
	if isNew {
		d.newLogs[l] = struct{}{}
	} else {
		delete(d.newLogs, l)
	}
}
