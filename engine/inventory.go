package engine

import (
	"context"
	"encoding/binary"
	"errors"
	"io/fs"
	"maps"
	"sync"

	"github.com/millrace-broker/millrace/internal/logdir"
	"github.com/millrace-broker/millrace/internal/vfs"
)

// inventory lists, in every directory, the logs of all directories. A log is listed after its name is durable and
// before its first record is written. So one that is absent has been lost if it is listed, and was empty if it is not.
type inventory struct {
	mu sync.Mutex // Held while the files are written. It comes after a directory's newLogsMu.
	// topics has the topicTag of each log. It is nil until TakeInventory, and then nothing is written.
	topics logdir.Offsets
}

// topicTag is enough of a topic's id to tell it from an earlier topic of its name. It is 0 if the id is not known.
func topicTag(topicID TopicID) int64 { return int64(binary.BigEndian.Uint64(topicID[:]) >> 1) }

// TakeInventory is given, with their topics' ids, the logs that a broker should have and does not. It returns
// those that may have held records, and from then on keeps the list by which it will know at the next start.
func (e *Engine) TakeInventory(absent map[Partition]TopicID) (lost map[Partition]TopicID) {
	listed, complete := e.readInventory()
	lost, topics := maps.Clone(absent), logdir.Offsets{}
	for p, topicID := range absent {
		tag, found := listed[p]
		sameTopic := tag == topicTag(topicID) || tag == 0 || !topicID.Known()
		if found && sameTopic || !complete {
			topics[p] = topicTag(topicID)
		} else {
			delete(lost, p)
		}
	}
	e.mu.RLock()
	for p := range e.absent { // Damaged, or in a directory that has failed.
		topics[p] = listed[p]
	}
	e.mu.RUnlock()
	for _, l := range e.Logs() {
		if l.nameDurable.Load() || l.Bounds().End > 0 {
			topics[l.partition] = topicTag(l.TopicID())
		}
	}
	e.inventory.mu.Lock()
	defer e.inventory.mu.Unlock()
	e.inventory.topics = topics
	if !complete || !maps.Equal(topics, listed) {
		_ = e.writeInventoryLocked(topics, nil) // No directory is asked for.
	}
	return lost
}

// readInventory returns what any directory lists. It is not complete if one has no list, as when a disk is not mounted.
func (e *Engine) readInventory() (listed logdir.Offsets, complete bool) {
	listed, complete = logdir.Offsets{}, true
	for _, d := range e.dirs {
		data, err := logdir.ReadText(d.fs, d.file(logdir.InventoryFile))
		var topics logdir.Offsets
		if err == nil {
			topics, err = logdir.DecodeOffsets(data)
		}
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			d.logger.Warn("ignoring the list of logs", "error", err)
		}
		complete = complete && err == nil && len(data) > 0 && d.check() == nil
		for p, tag := range topics {
			if other, found := listed[p]; found && other != tag {
				tag = 0 // One list is out of date.
			}
			listed[p] = tag
		}
	}
	return listed, complete
}

// enlist adds logs of d, whose names are durable, and returns those that are listed afterwards.
func (d *directory) enlist(logs []*Log) (listed []*Log, err error) {
	inv := &d.engine.inventory
	inv.mu.Lock()
	defer inv.mu.Unlock()
	if inv.topics == nil {
		return logs, nil
	}
	topics := maps.Clone(inv.topics)
	for _, l := range logs {
		name, tag := l.partition, topicTag(l.TopicID())
		if known, found := topics[name]; found && known == tag {
			listed = append(listed, l)
		}
		topics[name] = tag
	}
	if len(listed) < len(logs) {
		if err := d.engine.writeInventoryLocked(topics, d); err != nil {
			return listed, err
		}
		inv.topics = topics
	}
	return logs, nil
}

// delist leaves the files to the next write. Until then the topic's id tells a new log of that name apart.
func (inv *inventory) delist(p Partition) {
	inv.mu.Lock()
	defer inv.mu.Unlock()
	delete(inv.topics, p)
}

// writeInventoryLocked fails only for the required directory: one that is full or stalled must not stop the others.
func (e *Engine) writeInventoryLocked(topics logdir.Offsets, required *directory) (failure error) {
	data := topics.Encode()
	for _, d := range e.liveDirs() {
		err := d.unlessStalled(context.Background(), func(context.Context) error {
			return d.fault(vfs.ReplaceFile(d.fs, d.file(logdir.InventoryFile), data))
		})
		if d == required {
			failure = err
		}
	}
	return failure
}
