package stats

import (
	"sync"
	"sync/atomic"
)

// Flow is one of the things that are counted for each topic.
type Flow int

// The flows. Bytes are those of record batches, compressed as they travel.
const (
	BytesIn Flow = iota
	RecordsIn
	BytesOut
	ReplicationBytesIn
	ReplicationBytesOut
	flows
)

// Volume is a count of each Flow.
type Volume [flows]uint64

// Traffic counts the flows of the topics that have a partition on this broker.
type Traffic struct {
	mu       sync.Mutex // guards the fields below, and Topic.holders
	topics   map[string]*Topic
	departed Volume // of the topics that have left
}

// Topic is the counters that a topic's partitions share.
type Topic struct {
	counts  [flows]atomic.Uint64
	holders int
}

// Add counts n more of a flow.
func (t *Topic) Add(flow Flow, n int) {
	if n > 0 {
		t.counts[flow].Add(uint64(n))
	}
}

// readInto returns the topic's volume, and adds it to total.
func (t *Topic) readInto(total *Volume) (own Volume) {
	for flow := range own {
		own[flow] = t.counts[flow].Load()
		total[flow] += own[flow]
	}
	return own
}

// Hold returns a topic's counters, which last until every Hold has had its Release.
func (t *Traffic) Hold(name string) *Topic {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.topics == nil {
		t.topics = map[string]*Topic{}
	}
	if t.topics[name] == nil {
		t.topics[name] = &Topic{}
	}
	t.topics[name].holders++
	return t.topics[name]
}

// Release undoes a Hold.
func (t *Traffic) Release(name string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	topic := t.topics[name]
	topic.holders--
	if topic.holders == 0 {
		topic.readInto(&t.departed)
		delete(t.topics, name)
	}
}

// Read returns the broker's volume, which never falls, and that of each topic that it has now.
func (t *Traffic) Read() (total Volume, byTopic map[string]Volume) {
	t.mu.Lock()
	defer t.mu.Unlock()
	total, byTopic = t.departed, make(map[string]Volume, len(t.topics))
	for name, topic := range t.topics {
		byTopic[name] = topic.readInto(&total)
	}
	return total, byTopic
}
