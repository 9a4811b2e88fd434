package znode

import (
	"path"
	"strings"
)

// GroupKind is Millrace's own: Kafka keeps the settings of groups only in KRaft, and never looks at these nodes.
const GroupKind EntityKind = "groups"

// GroupChanges is [ConfigChanges] for groups. In that feed, Kafka would log an error for each notification.
// It is outside /config so that no release's export carries notifications, whose numbers a new store would repeat.
var GroupChanges = Feed{"/millrace_group_changes", "group_change_"}

// MaxGroupIDBytes bounds the id of a group that has settings, so that its escaped form fits in every store's paths.
const MaxGroupIDBytes = 10_000

// GroupEntity returns the entity of a group, whose id must not be empty.
func GroupEntity(id string) Entity {
	if id == "." || id == ".." {
		return Entity{GroupKind, strings.ReplaceAll(id, ".", "%2E")}
	}
	return Entity{GroupKind, EscapeName(id)}
}

// GroupID undoes [GroupEntity]. It reports false for a node that no group's settings are written to.
func (e Entity) GroupID() (id string, ok bool) {
	id = UnescapeName(e.Name)
	return id, id != "" && GroupEntity(id) == e
}

// DecodeGroupChange returns the entity that a notification in [GroupChanges] is about.
func DecodeGroupChange(data []byte) (Entity, error) {
	contents, err := decodeJSON[configChangeJSON](data)
	if err != nil {
		return Entity{}, err
	}
	kind, name := path.Split(contents.Path)
	entity := Entity{EntityKind(strings.TrimSuffix(kind, "/")), name}
	if _, ok := entity.GroupID(); !ok {
		return Entity{}, malformed("%.100q is not a group", contents.Path)
	}
	return entity, nil
}

// changes returns the feed that announces writes to the config nodes of a kind.
func (k EntityKind) changes() Feed {
	if k == GroupKind {
		return GroupChanges
	}
	return ConfigChanges
}
