package modern

import (
	"maps"
	"slices"
	"strconv"
	"time"

	"github.com/millrace-broker/millrace/internal/config"
	"github.com/millrace-broker/millrace/internal/coordrecord"
	"github.com/millrace-broker/millrace/internal/kafka"
	"github.com/millrace-broker/millrace/server/internal/coordinator/group/assignor"
	"github.com/millrace-broker/millrace/server/internal/coordinator/group/classic"
)

const (
	testSession   = 45 * time.Second
	testRebalance = 20 * time.Second
)

// failer is what testing.T and rapid.T have in common.
type failer interface {
	Fatalf(format string, args ...any)
}

// world is a group with its topics, its clock and its log. A topic's name is one letter.
type world struct {
	g               *Group
	rules           Rules
	now             time.Time
	interval        time.Duration
	room, stateRoom int
	topics          map[string]assignor.Topic
	version         uint64
	log             []Record
}

func newWorld(kind Kind) *world {
	w := &world{now: time.Unix(1_900_000_000, 0), room: 1 << 30, stateRoom: 1 << 30, topics: map[string]assignor.Topic{}}
	ids := 0
	w.rules = Rules{
		Classic: &classic.Rules{
			MaxSession: time.Hour, MaxMembers: 100, MaxBytes: 1 << 30, UniqueSuffix: func() string { ids++; return strconv.Itoa(ids) },
		},
		MaxConsumers: 100, MaxShareMembers: 100, Assignors: []string{"uniform", "range"}, Upgrade: true, Downgrade: true,
		Catalog: w, Room: func() int { return w.room - w.g.Bytes() },
		StateRoom: func() int { return w.stateRoom - w.g.StateBytes() },
		Settings: func(string) config.Group {
			pace := config.Pace{Session: testSession, Heartbeat: 5 * time.Second, Assignment: w.interval}
			return config.Group{Consumer: pace, Share: pace}
		},
	}
	w.g = New(&w.rules, w.now, "g", kind)
	return w
}

func (w *world) Version() uint64 { return w.version }

func (w *world) Topic(name string) (assignor.Topic, bool) {
	t, exists := w.topics[name]
	return t, exists
}

func (w *world) Name(id kafka.TopicID) (string, bool) {
	name := string(id[:1])
	return name, w.topics[name].ID == id
}

// setTopic deletes a topic with 0. One that is made again has another id.
func (w *world) setTopic(name string, partitions int32) {
	w.version++
	t, exists := w.topics[name]
	if !exists {
		t.ID = kafka.TopicID{name[0], byte(w.version), byte(w.version >> 8)}
	}
	t.Partitions = partitions
	w.topics[name] = t
	if partitions == 0 {
		delete(w.topics, name)
	}
}

// beat plays the driver's part in a heartbeat.
func (w *world) beat(t failer, req Heartbeat) (Standing, error) {
	req.Kind = w.g.kind
	if err := req.Check(&w.rules); err != nil {
		return Standing{}, err
	}
	if regex := w.g.Unmatched(w.now, &req); regex != "" {
		pattern, err := kafka.CompilePattern(regex)
		if err != nil {
			t.Fatalf("%v", err)
		}
		names := slices.DeleteFunc(slices.Sorted(maps.Keys(w.topics)), func(name string) bool { return !pattern.Matches(name) })
		req.Matches = &Matches{Regex: regex, Topics: names, Version: w.version}
	}
	return w.g.Beat(w.now, &req)
}

func (w *world) wait(d time.Duration) {
	end := w.now.Add(d)
	for next := w.g.NextDeadline(); !next.IsZero() && !next.After(end); next = w.g.NextDeadline() {
		w.now = next
		w.g.Expire(w.now)
	}
	w.now = end
}

func (w *world) store() Output {
	output := w.g.TakeOutput()
	w.log = append(w.log, output.Records...)
	return output
}

// replay returns the latest values among the first records of the log, through their encoding.
func (w *world) replay(t failer, records int) Stored {
	stored := Stored{}
	for _, r := range w.log[:records] {
		stored[r.Key] = r.Value
	}
	maps.DeleteFunc(stored, func(_ coordrecord.ModernKey, v coordrecord.ModernValue) bool { return v == nil })
	for key, value := range stored {
		data, err := value.Encode()
		if err == nil {
			stored[key], err = key.DecodeValue(data)
		}
		if err != nil {
			t.Fatalf("%v", err)
		}
	}
	return stored
}

// failOver loads the group from the first records of the log, and loses the rest.
func (w *world) failOver(t failer, records int) {
	stored := w.replay(t, records)
	w.g = Restore(&w.rules, w.now, w.now, "g", w.g.kind, stored)
	w.log = append(w.log[:records], stored.Tombstones()...)
}

// checkInvariants holds the group's counts against its members.
func checkInvariants(t failer, g *Group) {
	held, bytes, subscribers := map[kafka.PartitionID]int32{}, 0, map[*subscription]int{}
	for _, m := range g.members {
		bytes += ownBytes(m.id, &m.profile)
		subscribers[m.subscription]++
		for _, p := range slices.Concat(m.assigned, m.revoking) {
			held[p]++
		}
		if (m.state == unrevoked) != (len(m.revoking) > 0) || g.wake.IsZero() || g.wake.After(m.expires.Add(sweepInterval)) {
			t.Fatalf("%v is in state %d, revokes %v, and expires at %v where the group wakes at %v", m, m.state, m.revoking, m.expires, g.wake)
		}
	}
	for p, count := range held {
		if g.kind == Consumer && (g.holders[p].members != count || len(g.holders) != len(held)) {
			t.Fatalf("%v has %d holders, and the group counts %d", p, count, g.holders[p].members)
		}
	}
	textBytes := 0
	for _, s := range g.interests.subscriptions {
		textBytes += subscriptionBytes(s.key, s.names) + s.regex.bytes()
		if s.members != subscribers[s] {
			t.Fatalf("a subscription counts %d members and has %d", s.members, subscribers[s])
		}
	}
	if bytes != g.memberBytes || textBytes != g.interests.textBytes || len(held) == 0 && len(g.holders) > 0 {
		t.Fatalf("the group counts %d and %d bytes, and has %d and %d", g.memberBytes, g.interests.textBytes, bytes, textBytes)
	}
}
