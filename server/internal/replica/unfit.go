package replica

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/millrace-broker/millrace/engine"
	"github.com/millrace-broker/millrace/internal/store"
	"github.com/millrace-broker/millrace/internal/store/znode"
)

// A replica is unfit if its log is damaged, is that of an earlier topic of the
// same name, lacks records that an in-sync replica may have, or is missing although
// it would be taken for the truth. It refuses its role, so that the controller drops
// it from the in-sync set, and starts again from nothing once another replica leads.

var (
	errLogMissing    = errors.New("its log is missing")
	errLogIncomplete = errors.New("its log has lost records, and will be copied again from a replica that is in sync")
)

// leadsAlone reports whether a role makes broker the only replica that counts.
func (r *Role) leadsAlone(broker int32) bool { return slices.Equal(r.ISR, []int32{broker}) }

// checkFit says why this broker must refuse a role, and what to do about it.
func (m *Manager) checkFit(role *Role) error {
	if role.leadsAlone(m.opts.BrokerID) { // as after an unclean election, which may find it copying anew
		if err := m.opts.Engine.Reinstate(m.stopped, role.id(), role.TopicID); err != nil {
			return fmt.Errorf("cannot put back the old copy of its log: %w", err)
		}
	}
	log, err := m.opts.Engine.Log(role.id())
	only := len(role.Replicas) == 1
	switch absent := errors.Is(err, engine.ErrNoLog) && !role.IsNew; {
	case err == nil && log.Incomplete() && role.Leader >= 0 && !role.leadsAlone(m.opts.BrokerID):
		return errLogIncomplete
	case absent && m.anyDirOffline.Load():
		return errors.New("its log may be in the directory that is offline")
	case absent && m.opts.Missing.includes(role) && role.trusts(m.opts.BrokerID):
		const mount = "mount the disk that holds it and restart"
		if only {
			return fmt.Errorf("%w, so leading would use its offsets again; %s, or go on empty with `millrace cluster elect --unclean`",
				errLogMissing, mount)
		}
		return fmt.Errorf("%w, so leading would erase the other replicas; if none of those is in sync, %s, hold an unclean "+
			"election to go on from one, or create the directory %s and restart to go on empty", errLogMissing, mount, role.id())
	case err == nil || !slices.Contains(m.opts.Engine.Damaged(), role.id()):
		return nil
	case only:
		return fmt.Errorf("%w; it has no other replica, so stop the broker and run `millrace log repair` on it", err)
	default:
		return fmt.Errorf("%w; it will be copied again once another replica leads, which takes an unclean election if none is in sync", err)
	}
}

// handOverIfIncomplete follows a change of the in-sync set. A log that has lost records leads only while it is alone there.
func (m *Manager) handOverIfIncomplete(p *Partition) {
	var due bool
	p.asLeader(func() { due = p.log.Incomplete() && p.leader.InSyncCount() > 1 })
	if !due {
		return
	}
	m.controlMu.Lock()
	defer m.controlMu.Unlock()
	if _, _, idle := p.standing(); idle == nil {
		p.standDown(kerr.KafkaStorageError)
		m.releaseLocked(p)
		m.fetchers.flush()
		m.opts.ReportStorage() // the controller sends the role again, and hears it refused
	}
}

// Missing holds, with their topics' ids, the replicas that may have held records and were not there when the broker started.
// The log of any other partition is made even if word that it is new got lost.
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
	if err != nil {
		return nil, err
	}
	for _, p := range partitions {
		if _, everLed := states[p]; !everLed && malformed[p] == nil {
			delete(missing, engine.Partition(p))
		}
	}
	return logs.TakeInventory(missing), nil
}

func (m Missing) includes(role *Role) bool {
	topicID, found := m[role.id()]
	return found && !differ(topicID, role.TopicID)
}

// trusts reports whether replicas or consumers could come to take this one's log for the truth, and no operator
// has chosen that. A follower counts too: it may be elected before its leader has seen what it lacks.
func (r *Role) trusts(broker int32) bool {
	return slices.Contains(r.ISR, broker) && r.LeaderRecoveryState == 0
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
	case err == nil && log.Incomplete():
		return m.setAsideLocked(id, "set a log that has lost records aside, to copy it again from the leader")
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
