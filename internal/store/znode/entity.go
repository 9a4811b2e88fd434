package znode

import (
	"net/url"
	"strconv"
	"strings"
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

// DefaultName is the name, in a path, of the entity that stands for all of its kind.
const DefaultName = "<default>"

const clientsOfUser = "/clients/"

// BrokerEntity returns the entity of one broker.
func BrokerEntity(id int32) Entity { return Entity{BrokerKind, strconv.Itoa(int(id))} }

// DefaultEntity returns the entity that stands for all of a kind.
func DefaultEntity(kind EntityKind) Entity { return Entity{kind, DefaultName} }

// UserEntity returns the entity of a user.
func UserEntity(user string) Entity { return Entity{UserKind, EscapeName(user)} }

// WithClient returns the entity of a client id as used by the user e. Either may be the default.
func (e Entity) WithClient(client Entity) Entity {
	return Entity{UserKind, e.Name + clientsOfUser + client.Name}
}

// SplitClient undoes [Entity.WithClient]. Any other entity is returned as user, with ok false.
func (e Entity) SplitClient() (user, client Entity, ok bool) {
	userName, clientName, ok := strings.Cut(e.Name, clientsOfUser)
	return Entity{e.Kind, userName}, Entity{ClientKind, clientName}, ok
}

// IsDefault reports whether e stands for all of its kind.
func (e Entity) IsDefault() bool { return e.Name == DefaultName }

// EscapeName returns a name as Kafka writes it in a path.
func EscapeName(name string) string { return kafkaEscapes.Replace(url.QueryEscape(name)) }

// kafkaEscapes covers the two characters in which Kafka differs from a URL's query.
var kafkaEscapes = strings.NewReplacer("+", "%20", "~", "%7E")

// UnescapeName undoes [EscapeName]. Text that is not validly escaped stands for itself.
func UnescapeName(escaped string) string {
	if name, err := url.QueryUnescape(escaped); err == nil {
		return name
	}
	return escaped
}
