package replica

import (
	"errors"
	"slices"

	"github.com/millrace-broker/millrace/internal/kafka"
	"github.com/millrace-broker/millrace/internal/vfs"
	"github.com/millrace-broker/millrace/internal/wire"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
	"golang.org/x/sync/errgroup"

	"github.com/millrace-broker/millrace/engine"
	"github.com/millrace-broker/millrace/server/internal/errcode"
	"github.com/millrace-broker/millrace/server/internal/peer"
	"github.com/millrace-broker/millrace/server/internal/replica/isr"
)

// parallelRoleChanges overlaps the disk waits of opening logs and recording epochs.
const parallelRoleChanges = 16

// Role is what a LeaderAndIsr request says of one partition, and the answer to it.
type Role struct {
	kmsg.LeaderAndISRRequestTopicPartition
	TopicID kafka.TopicID
	Err     error

	partition *Partition // set if the role is news
	term      uint64
	unfit     bool
	withdrawn bool // decided beforehand, as roles are taken while later ones are still being judged
}

// ID names the partition.
func (r *Role) ID() kafka.Partition { return kafka.Partition{Topic: r.Topic, Index: r.Partition} }

// TakeRoles carries out a LeaderAndIsr request, and sets each role's Err. It skips the roles that have one already.
func (m *Manager) TakeRoles(roles []Role, leaders map[int32]peer.Address) error {
	m.controlMu.Lock()
	defer m.controlMu.Unlock()
	if err := m.stopped.Err(); err != nil {
		return err
	}
	var changes errgroup.Group
	changes.SetLimit(parallelRoleChanges)
	seen := make(map[kafka.Partition]bool, len(roles))
	for i := range roles {
		role := &roles[i]
		if role.Err != nil {
			continue
		}
		if seen[role.ID()] {
			role.Err = kerr.InvalidRequest
			continue
		}
		seen[role.ID()] = true
		if role.partition, role.Err = m.judgeLocked(role); role.partition != nil {
			m.mover.pause(role.partition) // or it could swap away the log that the role is about to take
			changes.Go(func() error { role.Err = m.takeRole(role); return nil })
		}
	}
	_ = changes.Wait() // each role keeps its own error
	for i := range roles {
		if roles[i].partition != nil {
			m.announceLocked(&roles[i], leaders)
		}
	}
	m.contacts.tookRoles(m.opts.BrokerEpoch())
	// Only now may a coordinator start: while this broker fetches, it vouches for its predecessor in a [RollCall].
	m.fetchers.flush()
	for i := range roles {
		if role := &roles[i]; role.partition != nil && role.Err == nil && role.Leader == m.opts.BrokerID {
			m.opts.Observer.Elected(role.partition, role.LeaderEpoch)
		}
	}
	m.keepIrreplaceable(roles)
	return nil
}

// judgeLocked returns the partition if the role is news for it.
func (m *Manager) judgeLocked(role *Role) (*Partition, error) {
	id := role.ID()
	if !slices.Contains(role.Replicas, m.opts.BrokerID) || id.Index < 0 || role.LeaderEpoch < 0 {
		return nil, kerr.UnknownTopicOrPartition
	}
	m.clearIfReplaceableLocked(id, role.TopicID, role.Leader, role.LeaderEpoch, role.ISR)
	p := m.partitions.getOrAdd(id, m)
	log, epoch, idle := p.standing()
	role.withdrawn = m.fitness.withdraws(p, role)
	if !role.withdrawn {
		delete(m.fitness.withdrawing, id)
	}
	if log == nil || ((idle != nil || role.withdrawn) && role.LeaderEpoch >= epoch) {
		return p, nil
	}
	switch {
	case ofAnotherTopic(log, role.TopicID):
		return p, nil // takeRole refuses it, unless that log has been set aside
	case role.LeaderEpoch > epoch:
		return p, nil
	case role.LeaderEpoch == epoch && role.TopicID.Known() && !log.TopicID().Known():
		topicID := role.TopicID
		return nil, m.opts.Engine.UnlessStalled(id, func() error {
			_, err := m.opts.Engine.Create(id, topicID)
			return err
		})
	default:
		return nil, kerr.StaleControllerEpoch
	}
}

func (m *Manager) takeRole(role *Role) error {
	p := role.partition
	log, err := m.openLog(role)
	if err == nil && role.Leader == m.opts.BrokerID {
		if len(role.Replicas) > 1 {
			m.retries.expect() // of what the former leader refuses from now on
		}
		err = p.lead(log, role.LeaderEpoch, isr.Assignment{
			Self: m.opts.BrokerID, Replicas: role.Replicas, ISR: role.ISR, Adding: len(role.AddingReplicas),
			PartitionEpoch: role.ZKVersion, Recovering: role.LeaderRecoveryState != 0,
			OthersEligible: wire.HasEligible(&role.UnknownTags),
		})
	} else if err == nil {
		role.term, err = p.follow(log, role.LeaderEpoch)
	}
	p.troubles.noteRole(err)
	if err == nil {
		return nil
	}
	if errors.Is(err, engine.ErrStalled) { // it has been logged for the directory
		p.standDown(errStalled)
		return err
	}
	m.peerLog.Warn("cannot host a partition", "partition", p.id, "error", err)
	if errors.Is(err, engine.ErrDiskFull) || vfs.IsExhausted(err) {
		m.lackedRoom.Store(true)
	}
	role.unfit = errors.Is(err, engine.ErrTopicIDMismatch) || errors.Is(err, errLogMissing) ||
		errors.Is(err, errLogIncomplete) || errors.Is(err, errLogShort) || errors.Is(err, errWithdrawn)
	if errors.Is(err, engine.ErrTopicIDMismatch) {
		// The log belongs to a deleted topic of the same name, and must never be served as this one.
		p.standDown(kerr.NotLeaderForPartition)
		return err
	}
	p.standDown(kerr.KafkaStorageError)
	return errcode.New(kerr.KafkaStorageError, "%v", err)
}

func (m *Manager) openLog(role *Role) (*engine.Log, error) {
	if role.partition.roleMu.suspended.Load() {
		return nil, errStalled
	}
	if err := m.fitness.check(m.stopped, role); err != nil {
		return nil, err
	}
	asked := *role // the work may outlast the request
	return m.logUnlessStalled(role.ID(), func() (*engine.Log, error) { return m.createLog(&asked) })
}

// createLog needs nothing that controlMu guards.
func (m *Manager) createLog(role *Role) (*engine.Log, error) {
	_, err := m.opts.Engine.Log(role.ID())
	held := m.fitness.missing.includes(role) || !slices.Contains(role.ISR, m.opts.BrokerID) // or it was never made
	replaces := errors.Is(err, engine.ErrNoLog) && !role.IsNew && held
	log, err := m.opts.Engine.Create(role.ID(), role.TopicID)
	switch {
	case err != nil:
		return nil, err
	case role.Leader == m.opts.BrokerID:
		return log, m.acceptLoss(log)
	case replaces:
		return log, log.Replica().MarkReplaced()
	default:
		return log, nil
	}
}

// announceLocked tells the fetchers of a role that was just taken, or failed, and the observer if it is not to lead.
func (m *Manager) announceLocked(role *Role, leaders map[int32]peer.Address) {
	p := role.partition
	if role.unfit {
		m.fitness.mark(p.id)
	}
	if role.Err != nil {
		m.releaseLocked(p)
		return
	}
	m.fitness.clear(p.id)
	if log, _, _ := p.standing(); log != nil {
		m.fitness.tookRole(log, role)
		m.healer.review(p, len(log.Damage()) > 0)
	}
	m.mover.resume(p)
	if role.Leader == m.opts.BrokerID {
		m.fetchers.unassign(p)
		return
	}
	if leader, live := leaders[role.Leader]; live && (!m.leaving || slices.Contains(role.ISR, m.opts.BrokerID)) {
		m.fetchers.assign(p, leader, role.term)
	} else {
		m.fetchers.unassign(p)
	}
	m.opts.Observer.Resigned(p.id)
}

// releaseLocked ends the background work for a partition that has stood down.
func (m *Manager) releaseLocked(p *Partition) {
	m.fetchers.unassign(p)
	m.mover.pause(p)
	m.opts.Observer.Resigned(p.id)
}
