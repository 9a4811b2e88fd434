package modern

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/millrace-broker/millrace/internal/coordrecord"
	"github.com/millrace-broker/millrace/internal/kafka"
	"github.com/millrace-broker/millrace/server/internal/coordinator/group/assignor"
	"github.com/millrace-broker/millrace/server/internal/coordinator/group/classic"
	"github.com/millrace-broker/millrace/server/internal/errcode"
)

const (
	// ByReset is the start offset that leaves the choice to share.auto.offset.reset.
	ByReset = -1
	// initializePause follows an initialization that failed.
	initializePause = time.Second
	// stateBytes is what a topic takes in shareStates, with the longest name.
	stateBytes = 400
)

var errBusy = errcode.New(kerr.CoordinatorLoadInProgress, "the group's start offsets are being changed")

// shareStates is the partitions for which the share coordinators keep a share group's progress. A partition
// is noted here before its state is made, so that none is left behind, and is assigned only afterwards.
type shareStates struct {
	topics map[kafka.TopicID]*shareTopic
	// working is set while a Change is under way, and exclusive if that is an operator's, which keeps members out.
	working, exclusive bool
	lacking            bool // a subscribed partition has no state yet
	starved            bool // a subscribed topic is not noted for lack of memory
	notBefore          time.Time
}

// shareTopic counts from partition 0.
type shareTopic struct {
	name         string
	ready, noted int32
}

// Change is work for the share coordinators. Its driver stores the group's records first, and reports to Changed.
type Change struct {
	Epoch int32
	// Starts has the partitions to initialize, with their start offsets.
	Starts map[kafka.PartitionID]int64
	// Deletions has the partitions whose state is to go.
	Deletions []kafka.PartitionID
}

func (s *shareStates) none() bool { return len(s.topics) == 0 && !s.working }

func (s *shareStates) ready(t assignor.Topic) int32 {
	if known := s.topics[t.ID]; known != nil {
		return min(known.ready, t.Partitions)
	}
	return 0
}

func (s *shareStates) note(name string, t assignor.Topic) (news bool) {
	if s.topics == nil {
		s.topics = map[kafka.TopicID]*shareTopic{}
	}
	if s.topics[t.ID] == nil {
		s.topics[t.ID] = &shareTopic{name: name}
	}
	known := s.topics[t.ID]
	news, known.noted = t.Partitions > known.noted, max(known.noted, t.Partitions)
	return news
}

// missing adds the partitions of a topic that have no state. Those that were added to a topic which the
// group reads begin at 0, or else the records that reach them before the first fetch would be skipped.
func (s *shareStates) missing(id kafka.TopicID, starts map[kafka.PartitionID]int64) {
	t, start := s.topics[id], int64(ByReset)
	if t.ready > 0 {
		start = 0
	}
	for index := t.ready; index < t.noted; index++ {
		starts[kafka.PartitionID{Topic: id, Index: index}] = start
	}
}

// wantStates notes the subscribed partitions.
func (g *Group) wantStates() {
	s := &g.states
	changed := g.dropDeletedTopics()
	room := g.rules.StateRoom()
	s.starved = false
	for name, t := range g.interests.topics {
		if s.topics[t.ID] == nil {
			if room < stateBytes {
				s.starved, g.interests.changed = true, true
				continue
			}
			room -= stateBytes
		}
		changed = s.note(name, t) || changed
		s.lacking = s.lacking || s.ready(t) < t.Partitions
	}
	if changed {
		g.saveStates()
	}
}

// dropDeletedTopics leaves it to the share coordinators to drop their own part.
func (g *Group) dropDeletedTopics() (changed bool) {
	before := len(g.states.topics)
	maps.DeleteFunc(g.states.topics, func(id kafka.TopicID, _ *shareTopic) bool {
		_, exists := g.rules.Catalog.Name(id)
		return !exists
	})
	return len(g.states.topics) < before
}

// ForgetDeletedTopics does for a group without members what heartbeats do for the others.
func (g *Group) ForgetDeletedTopics() {
	if g.rules.Catalog.Version() > 0 && g.dropDeletedTopics() {
		g.saveStates()
	}
}

// NextChange begins the initialization that the members wait for, if one is due.
func (g *Group) NextChange(now time.Time) (change Change, due bool) {
	s := &g.states
	if !s.lacking || s.working || now.Before(s.notBefore) {
		return change, false
	}
	change = Change{Epoch: g.epoch, Starts: map[kafka.PartitionID]int64{}}
	for _, t := range g.interests.topics {
		if s.topics[t.ID] != nil {
			s.missing(t.ID, change.Starts)
		}
	}
	s.lacking, s.working = false, len(change.Starts) > 0
	return change, s.working
}

// beginExclusive raises the epoch, which tells the partitions' leaders that what they know is outdated.
func (g *Group) beginExclusive(now time.Time, cause string) error {
	switch {
	case len(g.members) > 0:
		return errcode.New(kerr.NonEmptyGroup, "the group has members")
	case g.states.working:
		return errBusy
	}
	g.states.working, g.states.exclusive = true, true
	g.raiseEpoch(now, cause)
	return nil
}

// AlterStarts begins to set the start offsets of an empty group. The other partitions of their topics get a state too.
func (g *Group) AlterStarts(now time.Time, starts map[kafka.PartitionID]int64) (Change, error) {
	topics := map[kafka.TopicID]bool{}
	growth := 0
	for p := range starts {
		if !topics[p.Topic] && g.states.topics[p.Topic] == nil {
			growth += stateBytes
		}
		topics[p.Topic] = true
	}
	if growth > max(g.rules.StateRoom(), 0) {
		return Change{}, classic.OverLimit(kerr.CoordinatorNotAvailable, "millrace.max.group.state.bytes")
	}
	if err := g.beginExclusive(now, "its start offsets were set"); err != nil {
		return Change{}, err
	}
	change := Change{Epoch: g.epoch, Starts: map[kafka.PartitionID]int64{}}
	for id := range topics {
		name, _ := g.rules.Catalog.Name(id)
		if t, exists := g.rules.Catalog.Topic(name); exists && t.ID == id {
			g.states.note(name, t)
			g.states.missing(id, change.Starts)
		}
	}
	maps.Copy(change.Starts, starts)
	g.saveStates()
	return change, nil
}

// DeleteStates begins to delete an empty group's progress in the topics that doomed picks.
func (g *Group) DeleteStates(now time.Time, doomed func(kafka.TopicID) bool) (Change, error) {
	if err := g.beginExclusive(now, "its start offsets were deleted"); err != nil {
		return Change{}, err
	}
	change := Change{Epoch: g.epoch}
	for id, t := range g.states.topics {
		if !doomed(id) {
			continue
		}
		current, _ := g.rules.Catalog.Topic(t.name)
		t.ready, t.noted = 0, max(t.noted, current.Partitions, 1) // if the deletion fails halfway, all are initialized again
		for index := range t.noted {
			change.Deletions = append(change.Deletions, kafka.PartitionID{Topic: id, Index: index})
		}
	}
	g.saveStates()
	return change, nil
}

// Changed ends a Change. A topic is done only if none of its partitions failed.
func (g *Group) Changed(now time.Time, change Change, failures map[kafka.PartitionID]error) {
	s, failed := &g.states, map[kafka.TopicID]bool{}
	for p := range failures {
		failed[p.Topic] = true
	}
	for p := range change.Starts {
		if t := s.topics[p.Topic]; t != nil && !failed[p.Topic] {
			t.ready = min(max(t.ready, p.Index+1), t.noted)
		}
	}
	for _, p := range change.Deletions {
		if !failed[p.Topic] {
			delete(s.topics, p.Topic)
		}
	}
	if len(failures) > 0 {
		s.lacking, s.notBefore = true, now.Add(initializePause)
	}
	s.working, s.exclusive, g.interests.changed = false, false, true
	g.saveStates()
}

// Started returns the partitions that have a state, by topic in order of name.
func (g *Group) Started() []coordrecord.NamedPartitions { return g.states.record().Initialized }

// StartedCount returns their number.
func (g *Group) StartedCount() (partitions int) {
	for _, t := range g.states.topics {
		partitions += int(t.ready)
	}
	return partitions
}

func (g *Group) saveStates() { g.save(coordrecord.ShareTopicsType, "", g.states.record()) }

func (s *shareStates) record() (record coordrecord.ShareTopics) {
	byName := func(a, b kafka.TopicID) int { return cmp.Compare(s.topics[a].name, s.topics[b].name) }
	for _, id := range slices.SortedFunc(maps.Keys(s.topics), byName) {
		t := s.topics[id]
		indexes := make([]int32, t.noted)
		for i := range indexes {
			indexes[i] = int32(i)
		}
		if t.ready > 0 {
			record.Initialized = append(record.Initialized, coordrecord.NamedPartitions{ID: id, Name: t.name, Partitions: indexes[:t.ready]})
		}
		if t.ready < t.noted {
			record.Initializing = append(record.Initializing, coordrecord.NamedPartitions{ID: id, Name: t.name, Partitions: indexes[t.ready:]})
		}
	}
	return record
}

// restore counts a topic that Kafka has initialized with gaps as not ready, which keeps the progress that there is.
func (s *shareStates) restore(record coordrecord.ShareTopics) {
	for _, t := range record.Deleting {
		s.note(t.Name, assignor.Topic{ID: t.ID, Partitions: 1})
	}
	counts := map[kafka.TopicID]int32{}
	for _, t := range slices.Concat(record.Initializing, record.Initialized) {
		counts[t.ID] += int32(len(t.Partitions))
		s.note(t.Name, assignor.Topic{ID: t.ID, Partitions: counts[t.ID]})
	}
	for _, t := range record.Initialized {
		if count := int32(len(t.Partitions)); count > 0 && slices.Max(t.Partitions) == count-1 {
			s.topics[t.ID].ready = count
		}
	}
}
