package quota

import (
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/millrace-broker/millrace/internal/kafka"
	"github.com/millrace-broker/millrace/internal/store/znode"
	"github.com/millrace-broker/millrace/server/internal/errcode"
)

// Kind is what a quota limits.
type Kind int8

// The kinds. Requests are charged in hundredths of a second, which makes their rate a percentage.
const (
	Produce Kind = iota
	Fetch
	Request
	Mutation
	connection
)

var keys = [...]string{
	Produce: "producer_byte_rate", Fetch: "consumer_byte_rate", Request: "request_percentage",
	Mutation: "controller_mutation_rate", connection: "connection_creation_rate",
}

// String returns the key under which the quota is stored.
func (k Kind) String() string { return keys[k] }

// format returns a quota's stored form, which Java must be able to parse.
func (k Kind) format(value float64) (string, error) {
	whole := math.Round(value)
	isWhole := math.Abs(value-whole) <= 1e-6
	switch k {
	case connection:
		if !isWhole || whole < 0 || whole > math.MaxInt32 {
			return "", errcode.New(kerr.InvalidRequest, "%v takes a whole number from 0 to %d, not %v", k, math.MaxInt32, value)
		}
	case Produce, Fetch:
		if !isWhole || whole < 1 || whole > math.MaxInt64 {
			return "", errcode.New(kerr.InvalidRequest, "%v takes a whole number above 0, not %v", k, value)
		}
		if whole == math.MaxInt64 { // which as a float64 is one more
			return strconv.FormatInt(math.MaxInt64, 10), nil
		}
	case Request, Mutation:
		if !(value > 0) || math.IsInf(value, 0) {
			return "", errcode.New(kerr.InvalidRequest, "%v takes a number above 0, not %v", k, value)
		}
		return strconv.FormatFloat(value, 'g', -1, 64), nil
	}
	return strconv.FormatInt(int64(whole), 10), nil
}

// Name is one part of an entity. The zero value is absent.
type Name struct {
	Present bool
	// Text is empty for the default.
	Text string
}

var fallback = Name{Present: true}

func named(text string) Name { return Name{true, text} }

// Entity owns quotas: a user, a client id, both, or an address.
type Entity struct{ User, Client, IP Name }

func (e Entity) kindOf(key string) (kind Kind, applies bool) {
	kind = Kind(slices.Index(keys[:], key))
	return kind, kind >= 0 && (kind == connection) == e.IP.Present
}

// quotasIn picks the quotas out of a node, which may also hold credentials.
func (e Entity) quotasIn(config map[string]string) (quotas map[Kind]float64, unreadable []string) {
	quotas = map[Kind]float64{}
	for key, text := range config {
		kind, applies := e.kindOf(key)
		if !applies {
			continue
		}
		if value, err := strconv.ParseFloat(strings.TrimSpace(text), 64); err == nil && value >= 0 && !math.IsInf(value, 0) {
			quotas[kind] = value
		} else {
			unreadable = append(unreadable, key)
		}
	}
	return quotas, unreadable
}

func (n Name) node(kind znode.EntityKind) znode.Entity {
	if n == fallback {
		return znode.DefaultEntity(kind)
	}
	return znode.Entity{Kind: kind, Name: znode.EscapeName(n.Text)}
}

func (e Entity) node() znode.Entity {
	switch {
	case e.IP.Present:
		return e.IP.node(znode.IPKind)
	case !e.User.Present:
		return e.Client.node(znode.ClientKind)
	case !e.Client.Present:
		return e.User.node(znode.UserKind)
	default:
		return e.User.node(znode.UserKind).WithClient(e.Client.node(znode.ClientKind))
	}
}

func nameOf(node znode.Entity) Name {
	if node.IsDefault() {
		return fallback
	}
	return named(znode.UnescapeName(node.Name))
}

// clientNameOf reads a client id as that of a request is read.
func clientNameOf(node znode.Entity) Name {
	name := nameOf(node)
	name.Text, _ = kafka.Text(name.Text) // no request has one that does not fit
	return name
}

func entityOf(node znode.Entity) Entity {
	switch user, client, both := node.SplitClient(); {
	case node.Kind == znode.IPKind:
		return Entity{IP: nameOf(node)}
	case node.Kind == znode.ClientKind:
		return Entity{Client: clientNameOf(node)}
	case both:
		return Entity{User: nameOf(user), Client: clientNameOf(client)}
	default:
		return Entity{User: nameOf(node)}
	}
}
