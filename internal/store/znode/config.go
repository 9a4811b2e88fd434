package znode

import (
	"context"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/millrace-broker/millrace/internal/store"
)

// EntityKind is a kind of thing that has dynamic settings.
type EntityKind string

// The kinds, as they are spelled in paths.
const (
	TopicKind  EntityKind = "topics"
	ClientKind EntityKind = "clients"
	UserKind   EntityKind = "users"
	BrokerKind EntityKind = "brokers"
	IPKind     EntityKind = "ips"
)

var entityKinds = []EntityKind{TopicKind, ClientKind, UserKind, BrokerKind, IPKind}

func (k EntityKind) path() string { return configPath + "/" + string(k) }

// Entity is the owner of a config node.
type Entity struct {
	Kind EntityKind
	Name string // As in the path: percent-encoded, "<default>", or "user/clients/client".
}

// TopicEntity returns the entity of a topic.
func TopicEntity(topic string) Entity { return Entity{TopicKind, topic} }

// Path returns the path of the entity's config node.
func (e Entity) Path() string { return e.Kind.path() + "/" + e.Name }

type configJSON struct {
	Version int               `json:"version"`
	Config  map[string]string `json:"config"`
}

func encodeConfig(config map[string]string) []byte {
	if config == nil {
		config = map[string]string{}
	}
	return encodeJSON(configJSON{Version: 1, Config: config})
}

func decodeConfig(data []byte) (map[string]string, error) {
	if len(data) == 0 { // A user's node that exists only as the parent of its clients.
		return map[string]string{}, nil
	}
	contents, err := decodeJSON[configJSON](data)
	if err != nil {
		// The decoder's message can quote the node, and config nodes hold credentials.
		return nil, malformed(`not a JSON object whose "config" maps keys to strings`)
	}
	if contents.Config == nil {
		return map[string]string{}, nil
	}
	return contents.Config, nil
}

// Config returns an entity's dynamic settings. An entity without a node has none.
func Config(ctx context.Context, s store.Store, entity Entity) (map[string]string, error) {
	config, _, err := read(ctx, s, entity.Path(), decodeConfig)
	if errors.Is(err, store.ErrNoNode) {
		return map[string]string{}, nil
	}
	return config, err
}

// TopicConfigs reads the settings of topics in one batch, by topic name. It leaves out topics
// without a config node, and returns an error in skipped for each malformed one.
func TopicConfigs(ctx context.Context, s store.Store, topics []string) (configs map[string]map[string]string, skipped []error, err error) {
	configs = make(map[string]map[string]string, len(topics))
	pathOf := func(topic string) string { return TopicEntity(topic).Path() }
	skipped, err = readEach(ctx, s, topics, pathOf, func(topic string, node store.Node) error {
		config, err := decodeConfig(node.Data)
		if err == nil {
			configs[topic] = config
		}
		return err
	})
	return configs, skipped, err
}

// AllTopicConfigs is [TopicConfigs] for every topic that has a config node.
func AllTopicConfigs(ctx context.Context, s store.Store) (configs map[string]map[string]string, skipped []error, err error) {
	topics, err := Children(ctx, s, TopicKind.path())
	if err != nil {
		return nil, nil, err
	}
	return TopicConfigs(ctx, s, topics)
}

// SetConfig replaces an entity's settings and, in the same transaction, tells every broker. For a
// topic that does not exist it returns [ErrNoTopic].
func SetConfig(ctx context.Context, s store.Store, entity Entity, config map[string]string) error {
	node := entity.Path()
	change := encodeJSON(configChangeJSON{Version: 2, Path: string(entity.Kind) + "/" + entity.Name})
	for {
		_, exists, err := s.Exists(ctx, node)
		if err != nil {
			return fmt.Errorf("read %s: %w", node, err)
		}
		// Repeating this after an unknown outcome costs only a second notification.
		ops := []store.Op{put(node, encodeConfig(config), exists, store.AnyVersion), ConfigChanges.Append(change)}
		if entity.Kind == TopicKind {
			ops = append(ops, store.Check(TopicPath(entity.Name), store.AnyVersion))
		}
		err = ensure(ctx, s, []string{path.Dir(node), ConfigChanges.Root}, ops...)
		opErr, _ := errors.AsType[*store.OpError](err)
		switch missing := errors.Is(err, store.ErrNoNode); {
		case err == nil:
			return nil
		case opErr != nil && opErr.Path == node && (missing || errors.Is(err, store.ErrNodeExists)):
			continue
		case opErr != nil && opErr.Path == TopicPath(entity.Name) && missing:
			return ErrNoTopic
		}
		return fmt.Errorf("write %s: %w", node, err)
	}
}

type configChangeJSON struct {
	Version int    `json:"version"`
	Path    string `json:"entity_path,omitempty"`
	Kind    string `json:"entity_type,omitempty"` // Version 1.
	Name    string `json:"entity_name,omitempty"` // Version 1.
}

// DecodeConfigChange returns the entity that a notification in [ConfigChanges] is about.
func DecodeConfigChange(data []byte) (Entity, error) {
	contents, err := decodeJSON[configChangeJSON](data)
	if err != nil {
		return Entity{}, err
	}
	if contents.Version != 1 {
		contents.Kind, contents.Name, _ = strings.Cut(contents.Path, "/")
	}
	entity := Entity{EntityKind(contents.Kind), contents.Name}
	valid := slices.Contains(entityKinds, entity.Kind) && path.Clean(entity.Path()) == entity.Path()
	if !valid || entity.Kind == TopicKind && CheckTopicName(entity.Name) != nil {
		return Entity{}, malformed("%.100q is not a config entity", contents.Kind+"/"+contents.Name)
	}
	return entity, nil
}
