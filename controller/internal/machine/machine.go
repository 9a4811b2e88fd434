package machine

import (
	"log/slog"
	"time"

	"github.com/millrace-broker/millrace/internal/kafka"

	"github.com/millrace-broker/millrace/internal/store/znode"
)

// Settings are fixed for a term.
type Settings struct {
	Broker       int32  // The controller's own id.
	Epoch        int32  // The controller epoch.
	Listener     string // The inter-broker listener, on which followers reach leaders.
	DeleteTopics bool   // delete.topic.enable
	Protocol     kafka.Protocol
	ElectionWait time.Duration // For replicas that are away, when none of those present is trusted.
	NewTopicID   func() kafka.TopicID
	Log          *slog.Logger

	OnUncleanElection func() // May be nil.
}

// Machine is the controller's view of the cluster, and what it has yet to do about it.
type Machine struct {
	settings Settings
	log      *slog.Logger

	brokers    map[int32]*broker // The live ones.
	hosted     byBroker          // Live or not.
	evicted    byBroker          // Replicas that were reassigned away, until their logs are deleted.
	topics     map[string]*topic
	topicsByID map[kafka.TopicID]*topic
	moving     set[*partition]
	moveList   moveList
	comparing  set[*partition]

	// lastSeen outlasts a broker's registration, to tell a new session from a restart.
	lastSeen map[int32]znode.Broker

	// What Next has yet to look at.
	unreadTopics set[*topic]
	unread       set[*partition]
	touched      set[*partition]
	unwritten    set[*topic]
	erased       set[*topic]

	// policies are forgotten at each Drain, so that no election rests on an old setting.
	policies map[string]Policy

	outbox outbox
}

// New returns a machine that knows of no broker and no topic.
func New(settings Settings) *Machine {
	return &Machine{
		settings:   settings,
		log:        settings.Log,
		brokers:    map[int32]*broker{},
		lastSeen:   map[int32]znode.Broker{},
		hosted:     byBroker{},
		evicted:    byBroker{},
		topics:     map[string]*topic{},
		topicsByID: map[kafka.TopicID]*topic{},
		policies:   map[string]Policy{},
		outbox:     outbox{first: true},
	}
}

// Protocol returns what the brokers are taken to understand.
func (m *Machine) Protocol() kafka.Protocol { return m.settings.Protocol }

// Work is something for the driver to do in the store. Each kind names the method that takes its
// result, which must be called before [Machine.Next] is called again.
type Work interface{ work() }

type (
	// ReadTopics is answered with [Machine.TopicsRead].
	ReadTopics []string
	// ReadStates is answered with [Machine.StatesRead].
	ReadStates []kafka.Partition
	// ReadPolicies asks for the settings of topics. It is answered with [Machine.PolicyRead] for each.
	ReadPolicies []string
	// WriteStates is answered with [Machine.StateWritten] for each.
	WriteStates []StateWrite
	// WriteTopics replaces topic nodes that have the given Version. It is answered with [Machine.TopicWritten] for each.
	WriteTopics []znode.Topic
	// RemoveTopics deletes all the nodes of topics. It is answered with [Machine.TopicRemoved] for each.
	RemoveTopics []string
	// WriteMoves replaces /admin/reassign_partitions if it still has the Version, or deletes it if
	// no moves are left. It needs no answer: a changed node is reported like any other.
	WriteMoves struct {
		Moves   []znode.Move
		Version int32
	}
)

func (ReadTopics) work()   {}
func (ReadStates) work()   {}
func (ReadPolicies) work() {}
func (WriteStates) work()  {}
func (WriteTopics) work()  {}
func (RemoveTopics) work() {}
func (WriteMoves) work()   {}

// StateWrite creates a state node, or replaces the one whose version is State.Version-1.
type StateWrite struct {
	Partition kafka.Partition
	State     znode.State
	Create    bool
}

// maxAttempts bounds how often in a row a node is read again and rewritten. Races with brokers
// end long before; a node that cannot be written must not hold up the rest of the cluster.
const maxAttempts = 5

// Next returns the next thing to do in the store, or nil when the store agrees with the machine.
func (m *Machine) Next() Work {
	if len(m.unreadTopics) > 0 {
		return ReadTopics(topicNames(m.unreadTopics.take(byName)))
	}
	if len(m.unread) > 0 {
		return ReadStates(partitionNames(m.unread.take(byPartition)))
	}
	m.startListedMoves()
	if work := m.planStates(); work != nil {
		return work
	}
	if writes := m.planTopics(); len(writes) > 0 {
		return writes
	}
	if len(m.erased) > 0 {
		return RemoveTopics(topicNames(m.erased.take(byName)))
	}
	return m.planMoveList()
}
