package modern

import (
	"encoding/binary"
	"hash/fnv"
	"iter"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/millrace-broker/millrace/internal/coordrecord"
	"github.com/millrace-broker/millrace/server/internal/coordinator/group/assignor"
)

const (
	// partitionBytes is what a subscribed partition takes in a target, an assignment and the holders, with room to move.
	partitionBytes = 128
	topicBytes     = 128
)

// interests is what a group's members subscribe to, and the topics that this comes to.
type interests struct {
	subscriptions map[string]*subscription // by key
	regexes       map[string]*regex
	textBytes     int

	// The last survey found these.
	topics     map[string]assignor.Topic
	partitions int
	hash       int64
	surveyed   uint64 // the catalog's version
	changed    bool   // another is due, whatever the version
}

// subscription is shared by all members that want the same.
type subscription struct {
	assignor.Subscription
	key     string
	names   []string // in order
	regex   *regex
	members int
	// starved is set if the last survey left out one of its topics for lack of memory.
	starved bool
}

// regex is a regular expression with the topics that it matched.
type regex struct {
	Matches
	resolvedAt    time.Time // zero if it never was
	subscriptions int
}

func (r *regex) resolved() bool { return r != nil && !r.resolvedAt.IsZero() }

// bytes is charged to each subscription that has the expression, as each lists its topics for the assignor. r may be nil.
func (r *regex) bytes() int {
	if r == nil {
		return 0
	}
	return listBytes(r.Topics)
}

// Matches is the topics, in order, that a regular expression matched in one version of the catalog.
type Matches struct {
	Regex   string
	Topics  []string
	Version uint64
}

func newInterests() interests {
	return interests{subscriptions: map[string]*subscription{}, regexes: map[string]*regex{}}
}

func (in *interests) bytes() int {
	return in.textBytes + len(in.topics)*topicBytes + in.partitions*partitionBytes
}

func keyOf(p *coordrecord.ConsumerMember) string {
	var key strings.Builder
	for _, name := range p.Topics {
		key.WriteString(strconv.Itoa(len(name)))
		key.WriteByte(':')
		key.WriteString(name)
	}
	key.WriteByte('/')
	key.WriteString(textOf(p.Regex))
	return key.String()
}

func subscriptionBytes(key string, names []string) int {
	return memberOverhead + 2*len(key) + listBytes(names)
}

// growthFrom returns what subscribe would add to bytes.
func (in *interests) growthFrom(p *coordrecord.ConsumerMember) int {
	if key := keyOf(p); in.subscriptions[key] == nil {
		return subscriptionBytes(key, p.Topics) + in.regexes[textOf(p.Regex)].bytes()
	}
	return 0
}

// subscribe counts a member whose topics are in order, and has its profile share the names.
func (in *interests) subscribe(p *coordrecord.ConsumerMember) *subscription {
	key := keyOf(p)
	s := in.subscriptions[key]
	if s == nil {
		s = &subscription{key: key, names: slices.Clone(p.Topics)} // without the room that repeats took
		in.subscriptions[key], in.changed = s, true
		if text := textOf(p.Regex); text != "" {
			if in.regexes[text] == nil {
				in.regexes[text] = &regex{Matches: Matches{Regex: text}}
			}
			s.regex = in.regexes[text]
			s.regex.subscriptions++
		}
		in.textBytes += subscriptionBytes(key, s.names) + s.regex.bytes()
	}
	s.members++
	p.Topics = s.names
	if s.regex != nil {
		p.Regex = &s.regex.Regex
	}
	return s
}

// unsubscribe returns the regular expression that nobody uses any more, if there is one.
func (in *interests) unsubscribe(s *subscription) (unused string) {
	s.members--
	if s.members > 0 {
		return ""
	}
	delete(in.subscriptions, s.key)
	in.textBytes -= subscriptionBytes(s.key, s.names) + s.regex.bytes()
	in.changed = true
	if s.regex == nil {
		return ""
	}
	s.regex.subscriptions--
	if s.regex.subscriptions > 0 {
		return ""
	}
	delete(in.regexes, s.regex.Regex)
	return s.regex.Regex
}

func (in *interests) resolve(now time.Time, r *regex, matches Matches) {
	in.textBytes += r.subscriptions * (listBytes(matches.Topics) - r.bytes())
	r.Topics, r.Version, r.resolvedAt = matches.Topics, matches.Version, now
	in.changed = true
}

// resolved is false while it is not known what some regular expression matches.
func (in *interests) resolved() bool {
	for _, r := range in.regexes {
		if !r.resolved() {
			return false
		}
	}
	return true
}

// all yields each topic that the subscription names or matches, once.
func (s *subscription) all() iter.Seq[string] {
	return func(yield func(string) bool) {
		for _, name := range s.names {
			if !yield(name) {
				return
			}
		}
		if s.regex == nil {
			return
		}
		for _, name := range s.regex.Topics {
			if _, named := slices.BinarySearch(s.names, name); !named && !yield(name) {
				return
			}
		}
	}
}

func (in *interests) forgetTopics() { in.topics, in.partitions, in.changed = nil, 0, true }

func (in *interests) stale(catalog Catalog) bool {
	return in.changed || in.surveyed != catalog.Version()
}

// survey looks up the subscribed topics. It leaves out new partitions that would take more than room, and stays due then.
func (in *interests) survey(catalog Catalog, room int) {
	former := in.topics
	in.topics, in.partitions = map[string]assignor.Topic{}, 0
	in.surveyed, in.changed = catalog.Version(), false
	for _, key := range slices.Sorted(maps.Keys(in.subscriptions)) {
		s := in.subscriptions[key]
		s.starved = false
		for name := range s.all() {
			if _, seen := in.topics[name]; seen {
				continue
			}
			t, exists := catalog.Topic(name)
			if !exists {
				continue
			}
			growth := max(0, int(t.Partitions-former[name].Partitions)) * partitionBytes
			if growth <= room {
				room -= growth
			} else {
				s.starved, in.changed = true, true
				t.Partitions = former[name].Partitions
			}
			if t.Partitions > 0 {
				in.topics[name] = t
				in.partitions += int(t.Partitions)
			}
		}
	}
}

// offer readies the subscriptions for the assignor, with as many partitions of each topic as assignable says.
// It reports whether those differ from the last time.
func (in *interests) offer(assignable func(assignor.Topic) int32) (differs bool) {
	for _, s := range in.subscriptions {
		s.Topics = nil
		for name := range s.all() {
			if t, exists := in.topics[name]; exists {
				s.Topics = append(s.Topics, assignor.Topic{ID: t.ID, Partitions: assignable(t)})
			}
		}
	}
	var sum int64 // the same in any order
	for _, t := range in.topics {
		if count := assignable(t); count > 0 {
			hash := fnv.New64a()
			_, _ = hash.Write(binary.BigEndian.AppendUint32(t.ID[:], uint32(count)))
			sum += int64(hash.Sum64())
		}
	}
	differs, in.hash = sum != in.hash, sum
	return differs
}

// presume counts the partitions that a group's members had before it was loaded, so that
// the first survey keeps those however little memory is left.
func (in *interests) presume(catalog Catalog, members map[string]*member) {
	in.topics = map[string]assignor.Topic{}
	for _, m := range members {
		for _, t := range ByTopic(m.target) {
			name, _ := catalog.Name(t.ID)
			if topic, exists := catalog.Topic(name); exists && in.topics[name] != topic {
				in.topics[name] = topic
				in.partitions += int(topic.Partitions)
			}
		}
	}
}
