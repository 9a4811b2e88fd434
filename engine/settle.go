package engine

import (
	"maps"
	"path/filepath"
	"slices"

	"github.com/millrace-broker/millrace/internal/logdir"
	"github.com/millrace-broker/millrace/internal/vfs"
)

// settleAllAbove is the number of new logs above which settling one settles them all.
const settleAllAbove = 128

// settle makes a new log's directory and topic id durable. Creation syncs
// nothing, so that thousands of new logs can share the cost here.
func (d *directory) settle(l *Log) error {
	d.settleMu.Lock()
	defer d.settleMu.Unlock()
	if l.settled.Load() {
		return nil
	}
	logs := []*Log{l}
	if len(d.unsettled) > settleAllAbove {
		logs = slices.Collect(maps.Keys(d.unsettled))
	}
	c := d.newCommit()
	d.planSettle(c, logs)
	if err := c.Run(); err != nil {
		return d.fault(err)
	}
	for _, l := range logs {
		l.settled.Store(true)
		delete(d.unsettled, l)
	}
	return nil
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
