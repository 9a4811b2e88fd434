package replica

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"

	"github.com/millrace-broker/millrace/internal/kafka"

	"github.com/millrace-broker/millrace/engine"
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

// fitness judges this broker's logs, and remembers the unfit ones that wait to be copied anew.
type fitness struct {
	broker        int32
	engine        *engine.Engine
	missing       Missing
	anyDirOffline atomic.Bool
	unfit         map[kafka.Partition]struct{}   // guarded by the manager's controlMu
	rejoining     map[kafka.Partition]struct{}   // likewise; see tookRole
	withdrawing   map[kafka.Partition]withdrawal // likewise
}

func newFitness(opts Options) *fitness {
	f := &fitness{broker: opts.BrokerID, engine: opts.Engine, missing: opts.Missing, withdrawing: map[kafka.Partition]withdrawal{}}
	f.unfit, f.rejoining = map[kafka.Partition]struct{}{}, map[kafka.Partition]struct{}{}
	f.anyDirOffline.Store(slices.ContainsFunc(f.engine.Dirs(), func(d engine.DirInfo) bool { return d.Offline }))
	for _, id := range f.engine.Damaged() {
		f.mark(id)
	}
	return f
}

func (f *fitness) mark(id kafka.Partition) { f.unfit[id] = struct{}{} }

// clear reports whether the replica was marked as unfit.
func (f *fitness) clear(id kafka.Partition) bool {
	_, marked := f.unfit[id]
	delete(f.unfit, id)
	delete(f.withdrawing, id)
	return marked
}

// check says why this broker must refuse a role, and what to do about it.
func (f *fitness) check(ctx context.Context, role *Role) error {
	if role.withdrawn {
		return errWithdrawn
	}
	if role.leadsAlone(f.broker) { // as after an unclean election, which may find it copying anew
		id, topicID := role.ID(), role.TopicID
		if err := f.engine.UnlessStalled(id, func() error { return f.engine.Reinstate(ctx, id, topicID) }); err != nil {
			return fmt.Errorf("cannot put back the old copy of its log: %w", err)
		}
	}
	log, err := f.engine.Log(role.ID())
	only := len(role.Replicas) == 1
	switch absent := errors.Is(err, engine.ErrNoLog) && !role.IsNew; {
	case err == nil && log.Replica().Incomplete() && role.Leader >= 0 && !role.leadsAlone(f.broker):
		return errLogIncomplete
	case absent && f.anyDirOffline.Load():
		return errors.New("its log may be in the directory that is offline")
	case absent && f.missing.includes(role) && role.trusts(f.broker):
		const mount = "mount the disk that holds it and restart"
		if only {
			return fmt.Errorf("%w, so leading would use its offsets again; %s, or go on empty with `millrace cluster elect --unclean`",
				errLogMissing, mount)
		}
		return fmt.Errorf("%w, so leading would erase the other replicas; if none of those is in sync, %s, hold an unclean "+
			"election to go on from one, or create the directory %s and restart to give it up", errLogMissing, mount, role.ID())
	case err == nil:
		return f.checkShort(log, role)
	case !slices.Contains(f.engine.Damaged(), role.ID()):
		return nil
	case only:
		return fmt.Errorf("%w; it has no other replica, so stop the broker and run `millrace log repair` on it", err)
	default:
		return fmt.Errorf("%w; it will be copied again once another replica leads, which takes an unclean election if none is in sync", err)
	}
}

// whySetAside returns what to log once the replica's log has made way for a new one, or "" if it need not.
func (f *fitness) whySetAside(id kafka.Partition, topicID kafka.TopicID, leader int32) string {
	_, unfit := f.unfit[id]
	w := f.withdrawing[id]
	switch log, err := f.engine.Log(id); {
	case err == nil && ofAnotherTopic(log, topicID):
		return "set the log of an earlier topic of this name aside, to copy the present one from the leader"
	case err == nil && log.Replica().Incomplete():
		return "set a log that has lost records aside, to copy it again from the leader"
	case unfit && err != nil && !errors.Is(err, engine.ErrNoLog),
		err == nil && w.recopy && w.source == leader && len(log.Damage()) > 0:
		return "set a damaged log aside, to copy it again from the leader"
	default:
		return ""
	}
}

// Missing holds, with their topics' ids, the replicas that may have held records and were not there when the broker started.
// The log of any other partition is made even if word that it is new got lost.
type Missing map[kafka.Partition]kafka.TopicID

func (m Missing) includes(role *Role) bool {
	topicID, found := m[role.ID()]
	return found && !topicID.Conflicts(role.TopicID)
}

// trusts reports whether replicas or consumers could come to take this one's log for the truth, and no operator
// has chosen that. A follower counts too: it may be elected before its leader has seen what it lacks.
func (r *Role) trusts(broker int32) bool {
	return slices.Contains(r.ISR, broker) && r.LeaderRecoveryState == 0
}
