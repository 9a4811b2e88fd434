package replica

import (
	"context"
	"errors"
	"slices"

	"github.com/millrace-broker/millrace/engine"
	"github.com/millrace-broker/millrace/internal/store"
	"github.com/millrace-broker/millrace/internal/store/znode"
)

// A replica is unfit if its log is damaged, is that of an earlier topic of the
// same name, or is missing although the others would take it for the truth. It
// refuses its role, so that the controller drops it from the in-sync set, and
// starts again from nothing once another replica leads.

var errLogMissing = errors.New("its log is missing, so leading would erase the other replicas; if none of those is in sync, " +
	"hold an unclean election to go on from one, or create the partition's directory and restart to go on empty")

// Missing holds, with their topics' ids, the replicas that a broker should have had when it started and did not.
// Only those can have been lost. The log of a partition that gets its first leader later is made even if word that it is new got lost.
type Missing map[engine.Partition][16]byte

// FindMissing compares a broker's logs with the store, before the broker registers.
func FindMissing(ctx context.Context, s store.Store, logs *engine.Engine, broker int32) (Missing, error) {
	names, err := znode.TopicNames(ctx, s)
	if err != nil {
		return nil, err
	}
	topics, _, err := znode.ReadTopics(ctx, s, names) // the controller logs the malformed ones
	if err != nil {
		return nil, err
	}
	missing := Missing{}
	var partitions []znode.Partition
	for _, topic := range topics {
		for index, assignment := range topic.Partitions {
			if !slices.Contains(assignment.Replicas, broker) {
				continue
			}
			id := engine.Partition{Topic: topic.Name, Index: index}
			if _, err := logs.Log(id); errors.Is(err, engine.ErrNoLog) {
				missing[id], partitions = topic.ID, append(partitions, znode.Partition(id))
			}
		}
	}
	states, malformed, err := znode.ReadStates(ctx, s, partitions)
	for _, p := range partitions {
		if _, everLed := states[p]; !everLed && malformed[p] == nil {
			delete(missing, engine.Partition(p))
		}
	}
	return missing, err
}

func (m Missing) includes(role *Role) bool {
	topicID, found := m[role.id()]
	return found && !differ(topicID, role.TopicID)
}

// trusts reports whether other replicas could come to take this one's log for the truth, and no operator
// has chosen that. A follower counts too: it may be elected before its leader has seen what it lacks.
func (r *Role) trusts(broker int32) bool {
	return slices.Contains(r.ISR, broker) && len(r.Replicas) > 1 && r.LeaderRecoveryState == 0
}

// ofAnotherTopic reports whether a log is known not to belong to the topic with this id.
func ofAnotherTopic(log *engine.Log, topicID [16]byte) bool { return differ(log.TopicID(), topicID) }

// differ compares topic ids, of which an unknown one matches any.
func differ(a, b [16]byte) bool { return a != b && a != [16]byte{} && b != [16]byte{} }

// clearIfReplaceableLocked makes way for a new log, once another replica leads
// and this one has left the in-sync set. While it is still a member it could be
// elected, and an empty leader would erase the rest.
func (m *Manager) clearIfReplaceableLocked(id engine.Partition, topicID [16]byte, leader int32, inSync []int32) bool {
	if leader < 0 || slices.Contains(inSync, m.opts.BrokerID) {
		return false
	}
	_, unfit := m.unfit[id]
	log, err := m.opts.Engine.Log(id)
	switch {
	case err == nil && ofAnotherTopic(log, topicID):
		return m.setAsideLocked(id, "set the log of an earlier topic of this name aside, to copy the present one from the leader")
	case unfit && err != nil && !errors.Is(err, engine.ErrNoLog):
		return m.setAsideLocked(id, "set a damaged log aside, to copy it again from the leader")
	default:
		delete(m.unfit, id)
		return unfit
	}
}

func (m *Manager) setAsideLocked(id engine.Partition, message string) bool {
	if p := m.lookUp(id); p != nil {
		m.retireLocked(p)
	}
	if err := m.opts.Engine.Discard(id); err != nil {
		m.peerLog.Warn("cannot set a log aside", "partition", id, "error", err)
		return false
	}
	delete(m.unfit, id)
	m.log.Warn(message, "partition", id)
	return true
}

// replaceUnfitLocked covers the replica that was refused while still in sync:
// the controller has since dropped it, and may not ask again unprompted.
func (m *Manager) replaceUnfitLocked() {
	cleared := false
	for id := range m.unfit {
		topic := m.opts.Metadata.Topic(id.Topic)
		state := topic.Partition(id.Index)
		if state != nil && m.lookUp(id) != nil && m.clearIfReplaceableLocked(id, topic.ID, state.Leader, state.ISR) {
			cleared = true
		}
	}
	if cleared {
		m.opts.ReportStorage()
	}
}
