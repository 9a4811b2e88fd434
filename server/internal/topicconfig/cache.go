// Package topicconfig keeps each topic's settings: the broker's defaults under
// the overrides in the topic's config node.
package topicconfig

import (
	"context"
	"fmt"
	"log/slog"
	"maps"
	"reflect"
	"slices"
	"sync"

	"github.com/millrace-broker/millrace/internal/config"
	"github.com/millrace-broker/millrace/internal/store"
	"github.com/millrace-broker/millrace/internal/store/znode"
)

// Cache is safe for concurrent use.
type Cache struct {
	config func() *config.Broker
	store  store.Store
	log    *slog.Logger

	// readMu is held from reading nodes to applying them, so that an older read never wins.
	readMu sync.Mutex

	mu        sync.RWMutex // guards the fields below
	defaults  *Settings
	unknown   *Settings
	topics    map[string]*Settings
	overrides map[string]map[string]string // of the topics that have any
}

// Load reads the settings of every topic.
func Load(ctx context.Context, cfg func() *config.Broker, s store.Store, log *slog.Logger) (*Cache, error) {
	c := &Cache{config: cfg, store: s, log: log, topics: map[string]*Settings{}, overrides: map[string]map[string]string{}}
	c.Rebase()
	_, err := c.Reload(ctx)
	return c, err
}

// Reload reads the settings of every topic again, and returns the topics whose settings have changed.
func (c *Cache) Reload(ctx context.Context) (changed []string, err error) {
	names, err := znode.TopicNames(ctx, c.store)
	if err != nil {
		return nil, fmt.Errorf("list the topics: %w", err)
	}
	before := make(map[string]*Settings, len(names))
	for _, topic := range names {
		before[topic] = c.Get(topic)
	}
	if err := c.Refresh(ctx, names); err != nil {
		return nil, err
	}
	return slices.DeleteFunc(names, func(topic string) bool { return reflect.DeepEqual(before[topic], c.Get(topic)) }), nil
}

// Rebase adopts the broker's current defaults, and returns the topics whose settings may have changed.
func (c *Cache) Rebase() []string {
	c.mu.Lock()
	defer c.mu.Unlock()
	plain, _ := c.config().StoredTopic(nil)
	defaults := resolve(plain)
	if reflect.DeepEqual(defaults, c.defaults) {
		return nil
	}
	c.defaults, c.unknown = defaults, keepingEverything(defaults)
	for topic := range c.topics {
		if c.topics[topic] = defaults; c.overrides[topic] != nil {
			stored, _ := c.config().StoredTopic(c.overrides[topic]) // Refresh has logged what is wrong
			c.topics[topic] = resolve(stored)
		}
	}
	return slices.Collect(maps.Keys(c.topics))
}

// keepingEverything is for logs whose settings are not known. The defaults
// could delete what a compacted topic, or one with long retention, must keep.
func keepingEverything(settings *Settings) *Settings {
	kept := *settings
	kept.Log.Retention, kept.Log.RetentionBytes, kept.Log.Compact = -1, -1, false
	return &kept
}

// Get returns a topic's settings, as last read.
func (c *Cache) Get(topic string) *Settings {
	c.mu.RLock()
	defer c.mu.RUnlock()
	if settings := c.topics[topic]; settings != nil {
		return settings
	}
	return c.unknown
}

// Refresh reads the settings of topics again.
func (c *Cache) Refresh(ctx context.Context, topics []string) error {
	if len(topics) == 0 {
		return nil
	}
	c.readMu.Lock()
	defer c.readMu.Unlock()
	overrides, malformed, err := znode.TopicConfigs(ctx, c.store, topics)
	if err != nil {
		return fmt.Errorf("read the settings of topics: %w", err)
	}
	for _, problem := range malformed {
		c.log.Error("a topic's settings are unreadable, so none of its records will expire", "error", problem)
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, topic := range topics {
		delete(c.overrides, topic)
		switch stored, readable := overrides[topic]; {
		case !readable && len(malformed) > 0:
			delete(c.topics, topic)
		case len(stored) == 0:
			c.topics[topic] = c.defaults
		default:
			c.topics[topic], c.overrides[topic] = c.overridden(topic, stored), stored
		}
	}
	return nil
}

func (c *Cache) overridden(topic string, overrides map[string]string) *Settings {
	stored, problems := c.config().StoredTopic(overrides)
	for _, problem := range problems {
		c.log.Warn("ignoring a stored setting", "topic", topic, "error", problem)
	}
	return resolve(stored)
}

// Forget drops a deleted topic.
func (c *Cache) Forget(topic string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	delete(c.topics, topic)
	delete(c.overrides, topic)
}
