package znode

import (
	"context"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/millrace-broker/millrace/internal/kafka"
	"github.com/millrace-broker/millrace/internal/store"
)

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

// GroupConfigs is [TopicConfigs] for groups. A group without a node has an empty map, and one with a malformed node none.
func GroupConfigs(ctx context.Context, s store.Store, ids []string) (configs map[string]map[string]string, skipped []error, err error) {
	configs = make(map[string]map[string]string, len(ids))
	for _, id := range ids {
		configs[id] = nil
	}
	pathOf := func(id string) string { return GroupEntity(id).Path() }
	skipped, err = readEach(ctx, s, ids, pathOf, func(id string, node store.Node) (err error) {
		if configs[id], err = decodeConfig(node.Data); err != nil {
			delete(configs, id)
		}
		return err
	})
	return configs, skipped, err
}

// ConfiguredGroups returns the ids of the groups that have a config node.
func ConfiguredGroups(ctx context.Context, s store.Reader) (ids []string, err error) {
	names, err := Children(ctx, s, GroupKind.path())
	for _, name := range names {
		if id, ok := (Entity{GroupKind, name}).GroupID(); ok {
			ids = append(ids, id)
		}
	}
	return ids, err
}

// SetConfig replaces an entity's settings, unreadable ones too, and in the same transaction tells
// every broker. For a topic that does not exist it returns [ErrNoTopic].
func SetConfig(ctx context.Context, s store.Store, entity Entity, config map[string]string) error {
	return rewriteConfig(ctx, s, entity, func([]byte) (map[string]string, error) { return config, nil })
}

// UpdateConfig is [SetConfig] for a part of the settings. It calls change with those stored, and
// again if another writer comes first. If change fails, nothing is written and its error is returned.
func UpdateConfig(ctx context.Context, s store.Store, entity Entity, change func(map[string]string) error) error {
	return rewriteConfig(ctx, s, entity, func(data []byte) (map[string]string, error) {
		config, err := decodeConfig(data)
		if err != nil {
			return nil, fmt.Errorf("read %s: %w", entity.Path(), err)
		}
		return config, change(config)
	})
}

func rewriteConfig(ctx context.Context, s store.Store, entity Entity, next func(stored []byte) (map[string]string, error)) error {
	node, feed := entity.Path(), entity.Kind.changes()
	for {
		data, stat, err := s.Get(ctx, node)
		exists := err == nil
		if !exists && !errors.Is(err, store.ErrNoNode) {
			return fmt.Errorf("read %s: %w", node, err)
		}
		config, err := next(data)
		if err != nil {
			return err
		}
		ops := []store.Op{feed.Append(encodeJSON(configChangeJSON{Version: 2, Path: string(entity.Kind) + "/" + entity.Name}))}
		if entity.Kind == TopicKind {
			ops = append(ops, store.Check(TopicPath(entity.Name), store.AnyVersion))
		}
		parents := []string{feed.Root}
		data = encodeConfig(config)
		removing := len(config) == 0 && entity.Kind != TopicKind && entity.Kind != BrokerKind && stat.NumChildren == 0
		if !removing {
			parents = append(parents, path.Dir(node))
			ops = append(ops, put(node, data, exists, stat.Version))
		} else if exists {
			ops = append(ops, store.Delete(node, stat.Version))
		}
		err = confirm(ctx, s, ensure(ctx, s, parents, ops...), node, data)
		opErr, _ := errors.AsType[*store.OpError](err)
		switch {
		case err == nil, removing && errors.Is(err, store.ErrMaybeApplied) && errors.Is(err, store.ErrNoNode):
			if removing {
				pruneUser(ctx, s, entity)
			}
			return nil
		case opErr != nil && opErr.Path == node && lostRace(err):
			continue
		case opErr != nil && opErr.Path == TopicPath(entity.Name) && errors.Is(err, store.ErrNoNode):
			return ErrNoTopic
		}
		return fmt.Errorf("write %s: %w", node, err)
	}
}

func lostRace(err error) bool {
	return errors.Is(err, store.ErrBadVersion) || errors.Is(err, store.ErrNodeExists) ||
		errors.Is(err, store.ErrNoNode) || errors.Is(err, store.ErrNotEmpty)
}

// pruneUser removes the nodes that existed only to hold a user's client. It may fail: an empty
// node means the same as none.
func pruneUser(ctx context.Context, s store.Store, client Entity) {
	user, _, nested := client.SplitClient()
	if !nested {
		return
	}
	if _, err := s.Multi(ctx, store.Delete(path.Dir(client.Path()), store.AnyVersion)); err != nil {
		return
	}
	node := user.Path()
	if config, stat, err := read(ctx, s, node, decodeConfig); err == nil && len(config) == 0 {
		_, _ = s.Multi(ctx, store.Delete(node, stat.Version))
	}
}

// AllConfigs returns the settings of every entity of a kind that has some; for [UserKind] also those
// of the users' clients. It returns an error in skipped for each malformed node.
func AllConfigs(ctx context.Context, s store.Store, kind EntityKind) (configs map[Entity]map[string]string, skipped []error, err error) {
	configs = map[Entity]map[string]string{}
	var parents []Entity
	readUnder := func(prefix string) error {
		names, err := Children(ctx, s, path.Clean(kind.path()+"/"+prefix))
		if err != nil {
			return err
		}
		entities := make([]Entity, len(names))
		for i, name := range names {
			entities[i] = Entity{kind, prefix + name}
		}
		malformed, err := readEach(ctx, s, entities, Entity.Path, func(entity Entity, node store.Node) error {
			if kind == UserKind && prefix == "" && node.Stat.NumChildren > 0 {
				parents = append(parents, entity)
			}
			config, err := decodeConfig(node.Data)
			if len(config) > 0 {
				configs[entity] = config
			}
			return err
		})
		skipped = append(skipped, malformed...)
		return err
	}
	if err := readUnder(""); err != nil {
		return nil, nil, err
	}
	for _, user := range parents {
		if err := readUnder(user.Name + clientsOfUser); err != nil {
			return nil, nil, err
		}
	}
	return configs, skipped, nil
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
	if !valid || entity.Kind == TopicKind && kafka.CheckTopic(entity.Name) != nil {
		return Entity{}, malformed("%.100q is not a config entity", contents.Kind+"/"+contents.Name)
	}
	return entity, nil
}
