package isr

import (
	"slices"
	"time"
)

// Proposal is an in-sync set for the controller to confirm. It does not change once made.
type Proposal struct {
	ISR            []int32
	PartitionEpoch int32
	// Joining is the member that the proposal adds, or Unknown. JoiningEpoch is
	// the broker epoch under which it caught up, so that the controller can
	// refuse a broker that has restarted, perhaps empty, since (KIP-903).
	Joining      int32
	JoiningEpoch int64
}

func (l *Leader) proposes(id int32) bool {
	return l.proposal != nil && slices.Contains(l.proposal.ISR, id)
}

func (l *Leader) propose(isr []int32, joining int32, joiningEpoch int64) *Proposal {
	l.proposal = &Proposal{isr, l.partitionEpoch, joining, joiningEpoch}
	return l.proposal
}

// ProposeRecovered returns the report that an uncleanly elected leader owes
// the controller before anyone may join, or nil if none is due.
func (l *Leader) ProposeRecovered() *Proposal {
	if !l.recovering || l.proposal != nil {
		return nil
	}
	return l.propose(l.committed, Unknown, Unknown)
}

// ProposeUnchanged returns a proposal of the present set, if only eligible replicas hold the high watermark, or
// else nil. Its answer tells whether there still are any: a controller that knows of none sends no new epoch.
func (l *Leader) ProposeUnchanged(minISR int) *Proposal {
	if !l.othersEligible || !l.Enough(minISR) || l.proposal != nil {
		return nil
	}
	return l.propose(l.committed, Unknown, Unknown)
}

// ProposeJoin returns a proposal that adds a follower, or nil if it has not
// earned one. A new leader's high watermark may lag behind what its predecessor
// acknowledged, so the follower must reach the start of this epoch as well.
func (l *Leader) ProposeJoin(id int32, highWatermark int64, now time.Time) *Proposal {
	f := l.Follower(id)
	if f == nil || l.proposal != nil || l.recovering || l.InSync(id) ||
		f.End < highWatermark || f.End < l.EpochStart || now.Sub(f.refusedAt) <= rejoinDelay {
		return nil
	}
	return l.propose(append(slices.Clone(l.committed), id), id, f.brokerEpoch)
}

// ProposeShrink returns a proposal without the members that lag or have lost records, or nil if none has.
func (l *Leader) ProposeShrink(leaderEnd int64, now time.Time) *Proposal {
	lagging := func(id int32) bool {
		f := l.Follower(id)
		return id != l.self && (f == nil || f.lostRecords || l.lags(f, leaderEnd, now))
	}
	if l.proposal != nil || !slices.ContainsFunc(l.committed, lagging) {
		return nil
	}
	return l.propose(slices.DeleteFunc(slices.Clone(l.committed), lagging), Unknown, Unknown)
}

// Awaits reports whether p is still this leader's open proposal.
func (l *Leader) Awaits(p *Proposal) bool { return l.proposal == p }

// Confirm takes the set that the controller has stored in answer to the open proposal.
func (l *Leader) Confirm(isr []int32, partitionEpoch int32, othersEligible bool, now time.Time) {
	if f := l.Follower(l.proposal.Joining); f != nil {
		f.caughtUpAt, f.calledAt = now, now // it gets the same time to keep up as any member
	}
	l.committed, l.partitionEpoch, l.recovering, l.proposal = isr, partitionEpoch, false, nil
	l.othersEligible = othersEligible
}

// Withdraw drops the open proposal. Only an answer that proves the controller
// did not store it allows this; after any other the proposal stays open, and
// holds the high watermark, until a new epoch begins.
func (l *Leader) Withdraw(now time.Time) {
	if f := l.Follower(l.proposal.Joining); f != nil {
		f.refusedAt = now
	}
	l.proposal = nil
}
