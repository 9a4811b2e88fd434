package settings

import (
	"context"
	"fmt"
	"log/slog"
	"maps"
	"reflect"
	"slices"
	"sync"

	"github.com/millrace-broker/millrace/internal/config"
	"github.com/millrace-broker/millrace/internal/coordrecord"
	"github.com/millrace-broker/millrace/internal/store"
	"github.com/millrace-broker/millrace/internal/store/znode"
)

// Topics keeps each topic's settings: the broker's defaults under the overrides in the topic's config node.
// It is safe for concurrent use.
type Topics struct {
	config func() *config.Broker
	store  store.Store
	log    *slog.Logger

	// readMu is held from reading nodes to applying them, so that an older read never wins.
	readMu sync.Mutex

	mu        sync.RWMutex // guards the fields below
	defaults  *Topic
	unknown   *Topic
	topics    map[string]*Topic
	overrides map[string]map[string]string // of the topics that have any
}

// LoadTopics reads the settings of every topic.
func LoadTopics(ctx context.Context, cfg func() *config.Broker, s store.Store, log *slog.Logger) (*Topics, error) {
	t := &Topics{config: cfg, store: s, log: log, topics: map[string]*Topic{}, overrides: map[string]map[string]string{}}
	t.Rebase()
	_, err := t.Reload(ctx)
	return t, err
}

// Reload reads the settings of every topic again, and returns the topics whose settings have changed.
func (t *Topics) Reload(ctx context.Context) (changed []string, err error) {
	names, err := znode.TopicNames(ctx, t.store)
	if err != nil {
		return nil, fmt.Errorf("list the topics: %w", err)
	}
	before := make(map[string]*Topic, len(names))
	for _, topic := range names {
		before[topic] = t.Get(topic)
	}
	if err := t.Refresh(ctx, names); err != nil {
		return nil, err
	}
	return slices.DeleteFunc(names, func(topic string) bool { return reflect.DeepEqual(before[topic], t.Get(topic)) }), nil
}

// Rebase adopts the broker's current defaults, and returns the topics whose settings may have changed.
func (t *Topics) Rebase() []string {
	t.mu.Lock()
	defer t.mu.Unlock()
	plain, _ := t.config().StoredTopic(nil)
	defaults := resolve(plain)
	if reflect.DeepEqual(defaults, t.defaults) {
		return nil
	}
	t.defaults, t.unknown = defaults, keepingEverything(defaults)
	for topic := range t.topics {
		t.setLocked(topic, defaults)
		if t.overrides[topic] != nil {
			stored, _ := t.config().StoredTopic(t.overrides[topic]) // Refresh has logged what is wrong
			t.setLocked(topic, resolve(stored))
		}
	}
	return slices.Collect(maps.Keys(t.topics))
}

// setLocked leaves the share coordinators' topic for them alone to trim. Kafka 4 creates it
// without a retention.bytes of its own, and Kafka 3.9 lets its settings be changed at will.
func (t *Topics) setLocked(topic string, settings *Topic) {
	if topic == coordrecord.ShareStateTopic {
		settings = keepingEverything(settings)
		settings.Log.Delete = true
	}
	t.topics[topic] = settings
}

// keepingEverything is for logs whose settings are not known. The defaults
// could delete what a compacted topic, or one with long retention, must keep.
func keepingEverything(settings *Topic) *Topic {
	kept := *settings
	kept.Log.Retention, kept.Log.RetentionBytes, kept.Log.Compact = -1, -1, false
	return &kept
}

// Get returns a topic's settings, as last read.
func (t *Topics) Get(topic string) *Topic {
	t.mu.RLock()
	defer t.mu.RUnlock()
	if settings := t.topics[topic]; settings != nil {
		return settings
	}
	return t.unknown
}

// Refresh reads the settings of topics again.
func (t *Topics) Refresh(ctx context.Context, topics []string) error {
	if len(topics) == 0 {
		return nil
	}
	t.readMu.Lock()
	defer t.readMu.Unlock()
	overrides, malformed, err := znode.TopicConfigs(ctx, t.store, topics)
	if err != nil {
		return fmt.Errorf("read the settings of topics: %w", err)
	}
	for _, problem := range malformed {
		t.log.Error("a topic's settings are unreadable, so none of its records will expire", "error", problem)
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, topic := range topics {
		delete(t.overrides, topic)
		switch stored, readable := overrides[topic]; {
		case !readable && len(malformed) > 0:
			delete(t.topics, topic)
		case len(stored) == 0:
			t.setLocked(topic, t.defaults)
		default:
			t.setLocked(topic, t.overridden(topic, stored))
			t.overrides[topic] = stored
		}
	}
	return nil
}

func (t *Topics) overridden(topic string, overrides map[string]string) *Topic {
	stored, problems := t.config().StoredTopic(overrides)
	for _, problem := range problems {
		t.log.Warn("ignoring a stored setting", "topic", topic, "error", problem)
	}
	return resolve(stored)
}

// Forget drops a deleted topic.
func (t *Topics) Forget(topic string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	delete(t.topics, topic)
	delete(t.overrides, topic)
}
