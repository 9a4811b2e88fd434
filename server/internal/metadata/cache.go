// Package metadata is a broker's picture of the cluster, as the controller's
// UpdateMetadata requests paint it.
//
// A Cache is safe for concurrent use. The topics, partitions and brokers that
// it returns never change, and must not be changed.
package metadata

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/millrace-broker/millrace/internal/kafka"
)

// NoBroker stands where there is no leader or no controller.
const NoBroker = -1

// Cache holds the latest that the controller has said.
type Cache struct {
	topicsVersion atomic.Uint64

	mu         sync.RWMutex // guards the fields below; nothing is locked under it
	controller int32
	brokers    []*Broker // by id
	topics     map[string]*Topic
	topicsByID map[kafka.TopicID]*Topic
	partitions int
	replicas   map[int32]int // how many each broker holds, if any
	changed    chan struct{} // closed and replaced by each update
}

// NewCache returns a cache that knows no broker yet.
func NewCache() *Cache {
	return &Cache{
		controller: NoBroker,
		topics:     map[string]*Topic{},
		topicsByID: map[kafka.TopicID]*Topic{},
		replicas:   map[int32]int{},
		changed:    make(chan struct{}),
	}
}

// Controller returns the controller's broker id, or NoBroker.
func (c *Cache) Controller() int32 {
	c.mu.RLock()
	defer c.mu.RUnlock()
	return c.controller
}

// Brokers returns the live brokers in order of id.
func (c *Cache) Brokers() []*Broker {
	c.mu.RLock()
	defer c.mu.RUnlock()
	return c.brokers
}

// Broker returns a live broker, or nil.
func (c *Cache) Broker(id int32) *Broker {
	brokers := c.Brokers()
	if i, found := slices.BinarySearchFunc(brokers, id, func(b *Broker, id int32) int { return cmp.Compare(b.ID, id) }); found {
		return brokers[i]
	}
	return nil
}

// Topic returns the named topic, or nil.
func (c *Cache) Topic(name string) *Topic {
	c.mu.RLock()
	defer c.mu.RUnlock()
	return c.topics[name]
}

// TopicByID returns the topic with the given id, or nil.
func (c *Cache) TopicByID(id kafka.TopicID) *Topic {
	c.mu.RLock()
	defer c.mu.RUnlock()
	return c.topicsByID[id]
}

// Partition returns one partition of a topic, or nil.
func (c *Cache) Partition(id kafka.Partition) *Partition {
	return c.Topic(id.Topic).Partition(id.Index)
}

// Topics returns every topic, in order of name.
func (c *Cache) Topics() []*Topic {
	c.mu.RLock()
	topics := slices.Collect(maps.Values(c.topics))
	c.mu.RUnlock()
	slices.SortFunc(topics, func(a, b *Topic) int { return cmp.Compare(a.Name, b.Name) })
	return topics
}

// TopicCount returns the number of topics, and the length of all their names.
func (c *Cache) TopicCount() (topics, nameBytes int) {
	c.mu.RLock()
	defer c.mu.RUnlock()
	for name := range c.topics {
		nameBytes += len(name)
	}
	return len(c.topics), nameBytes
}

// PartitionCount returns the number of partitions in the cluster.
func (c *Cache) PartitionCount() int {
	c.mu.RLock()
	defer c.mu.RUnlock()
	return c.partitions
}

// Holders returns, in order, the ids of the brokers that hold a replica, live or not.
func (c *Cache) Holders() []int32 {
	c.mu.RLock()
	defer c.mu.RUnlock()
	return slices.Sorted(maps.Keys(c.replicas))
}

// TopicsVersion rises when a topic comes, goes or changes its number of partitions. It is 0 until the first has come.
func (c *Cache) TopicsVersion() uint64 { return c.topicsVersion.Load() }

// Blank reports whether the cache has no topics, as after a start until the controller names
// them. The broker then coordinates nothing, and cannot tell that a topic does not exist.
func (c *Cache) Blank() bool { return c.PartitionCount() == 0 }

// Await returns once condition holds, asking it again after each update, or
// with ctx's error.
func (c *Cache) Await(ctx context.Context, condition func() bool) error {
	for {
		c.mu.RLock()
		changed := c.changed
		c.mu.RUnlock()
		if condition() {
			return nil
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}
