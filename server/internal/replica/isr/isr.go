// Package isr decides, for the leader of one partition, who is in sync and how
// far the high watermark may move.
//
// It does no I/O, reads no clock and takes no lock: the caller reports what
// happened and when, and carries out what is decided. A change of the in-sync
// set is only ever proposed; it counts once the controller has confirmed it,
// and until then the high watermark waits for both the old and the new set.
package isr

import (
	"slices"
	"time"
)

// Unknown stands for an offset or a broker epoch that no fetch has told yet.
const Unknown = -1

// rejoinDelay keeps a follower that the controller refused from being proposed with every fetch.
const rejoinDelay = time.Second

// Assignment is what the controller says when it makes this broker leader.
type Assignment struct {
	Self           int32
	Replicas, ISR  []int32
	PartitionEpoch int32
	// Adding is how many of the replicas a reassignment is adding.
	Adding int
	// Recovering is set after an unclean election, until the leader reports otherwise.
	Recovering bool
	// OthersEligible is set if the controller may elect replicas that are outside the in-sync set.
	OthersEligible bool
}

// Leader is the state of one leader epoch.
type Leader struct {
	// EpochStart is the first offset written in this epoch.
	EpochStart int64

	self           int32
	maxLag         time.Duration
	followers      []Follower
	adding         int
	committed      []int32
	partitionEpoch int32
	recovering     bool
	othersEligible bool
	proposal       *Proposal // awaiting the controller's answer
	rollCall       uint64    // the number of the latest
}

// Follower is what the leader knows of another replica.
type Follower struct {
	ID         int32
	Start, End int64

	brokerEpoch      int64
	caughtUpAt       time.Time
	fetchedAt        time.Time
	leaderEndAtFetch int64
	refusedAt        time.Time
	lostRecords      bool      // as a member, it came back with less than was committed
	answered         uint64    // the latest roll call
	calledAt         time.Time // since when it has owed an answer, if it does
}

// LostRecords reports whether a member holds less than was committed, as after the loss of its disk.
func (f *Follower) LostRecords() bool { return f.lostRecords }

// NewLeader begins an epoch at logEnd. Members of the in-sync set get maxLag from now to fetch.
func NewLeader(a Assignment, logEnd int64, maxLag time.Duration, now time.Time) *Leader {
	l := &Leader{
		EpochStart: logEnd, self: a.Self, maxLag: maxLag, adding: a.Adding,
		committed: a.ISR, partitionEpoch: a.PartitionEpoch, recovering: a.Recovering, othersEligible: a.OthersEligible,
	}
	for _, id := range a.Replicas {
		if id == a.Self || l.Follower(id) != nil {
			continue
		}
		follower := Follower{ID: id, Start: Unknown, End: Unknown, brokerEpoch: Unknown}
		if l.InSync(id) {
			follower.caughtUpAt = now
		}
		l.followers = append(l.followers, follower)
	}
	return l
}

// Resume is NewLeader for a broker that is given l's epoch again. It keeps what the assignment may not show yet:
// a later set, and the open proposal, which the controller can still store and which the caller must send again.
func (l *Leader) Resume(a Assignment, logEnd int64, now time.Time) (*Leader, *Proposal) {
	if a.PartitionEpoch > l.partitionEpoch {
		return NewLeader(a, logEnd, l.maxLag, now), nil
	}
	a.ISR, a.PartitionEpoch, a.Recovering, a.OthersEligible = l.committed, l.partitionEpoch, l.recovering, l.othersEligible
	next := NewLeader(a, logEnd, l.maxLag, now)
	next.proposal = l.proposal
	return next, l.proposal
}

// Followers returns the other replicas, which the caller must not change.
func (l *Leader) Followers() []Follower { return l.followers }

// Follower returns another replica, or nil if id is not one.
func (l *Leader) Follower(id int32) *Follower {
	for i := range l.followers {
		if l.followers[i].ID == id {
			return &l.followers[i]
		}
	}
	return nil
}

// InSync reports whether the controller has confirmed id as in sync.
func (l *Leader) InSync(id int32) bool { return slices.Contains(l.committed, id) }

// InSyncCount returns how many replicas the controller has confirmed as in sync.
func (l *Leader) InSyncCount() int { return len(l.committed) }

// ReplicationFactor counts the replicas without those that a reassignment is adding.
func (l *Leader) ReplicationFactor() int { return len(l.followers) + 1 - l.adding }

// Enough reports whether min.insync.replicas is met.
func (l *Leader) Enough(minISR int) bool { return l.Spare(minISR) >= 0 }

// Spare returns how many more replicas are in sync than min.insync.replicas asks for. It cannot ask for more than exist.
func (l *Leader) Spare(minISR int) int { return len(l.committed) - min(minISR, len(l.followers)+1) }

// Appended notes that the log grew from previousEnd. A member that had
// everything until now was caught up until now, however long ago it fetched.
func (l *Leader) Appended(previousEnd int64, now time.Time) {
	for i := range l.followers {
		if f := &l.followers[i]; f.End == previousEnd && l.InSync(f.ID) {
			f.caughtUpAt = now
		}
	}
}

// Fetch is a follower's request, which proves that it holds everything before Offset.
type Fetch struct {
	Follower      int32
	BrokerEpoch   int64
	Start, Offset int64
}

// Fetched records a follower's progress. It returns false, and records
// nothing, for a broker that is no replica or that has restarted since it asked.
func (l *Leader) Fetched(fetch Fetch, highWatermark, leaderEnd int64, now time.Time) bool {
	f := l.Follower(fetch.Follower)
	if f == nil || (fetch.BrokerEpoch != Unknown && fetch.BrokerEpoch < f.brokerEpoch) {
		return false
	}
	// Only a first fetch tells: a later one may have been overtaken on another connection.
	if first := f.End == Unknown || fetch.BrokerEpoch > f.brokerEpoch; first || fetch.Offset >= highWatermark {
		f.lostRecords = fetch.Offset < highWatermark && l.InSync(f.ID)
	}
	switch {
	case fetch.Offset >= leaderEnd:
		f.caughtUpAt = now
	case fetch.Offset >= f.leaderEndAtFetch && f.fetchedAt.After(f.caughtUpAt):
		// Under steady load a follower is always one fetch behind, and that is in sync.
		f.caughtUpAt = f.fetchedAt
	}
	f.Start, f.End, f.brokerEpoch = fetch.Start, fetch.Offset, fetch.BrokerEpoch
	f.fetchedAt, f.leaderEndAtFetch = now, leaderEnd
	return true
}

// HighWatermark returns the offset up to which records are safe, or false if
// too few replicas are in sync to say. It also waits for a follower that keeps
// up and is about to join, which could otherwise never reach a moving mark.
//
// A change of minISR reaches leader and controller separately, so it also goes by the controller's word:
// nothing is safe while a replica that may lack it can be elected.
func (l *Leader) HighWatermark(leaderEnd int64, minISR int, now time.Time) (int64, bool) {
	if !l.Enough(minISR) || l.othersEligible {
		return 0, false
	}
	mark := leaderEnd
	for i := range l.followers {
		f := &l.followers[i]
		if f.End < mark && (l.InSync(f.ID) || l.proposes(f.ID) || l.aboutToJoin(f, now)) {
			mark = f.End
		}
	}
	return mark, true
}

// aboutToJoin asks for a recent fetch, so that a follower that died while
// outside the set stalls producers for a moment and not for the whole of maxLag.
// One that the controller refused is likely to be stopping, and must outlast that.
func (l *Leader) aboutToJoin(f *Follower, now time.Time) bool {
	return now.Sub(f.caughtUpAt) <= min(l.maxLag, rejoinDelay) && f.caughtUpAt.Sub(f.refusedAt) > rejoinDelay
}

// KeepsUp reports whether a follower has had all of the log since a time. For lastFetch see Deserted.
func (l *Leader) KeepsUp(id int32, leaderEnd int64, since time.Time, lastFetch func(broker int32) time.Time) bool {
	f := l.Follower(id)
	if f == nil || f.End == Unknown {
		return false
	}
	return f.caughtUpAt.After(since) || f.End == leaderEnd && lastFetch(id).After(since)
}

// Deserted reports whether other replicas could be elected, and none of them has been following since a time.
// lastFetch tells when a broker last asked for anything, which stands for this partition while it has nothing new.
func (l *Leader) Deserted(leaderEnd int64, since time.Time, lastFetch func(broker int32) time.Time) bool {
	deserted := false
	for i := range l.followers {
		f := &l.followers[i]
		if !l.InSync(f.ID) && !l.proposes(f.ID) {
			continue
		}
		asking := lastFetch(f.ID).After(since)
		if f.fetchedAt.After(since) || asking && (f.End == leaderEnd || f.caughtUpAt.After(since)) {
			return false
		}
		deserted = true
	}
	return deserted
}

func (l *Leader) lags(f *Follower, leaderEnd int64, now time.Time) bool {
	return (f.End != leaderEnd && now.Sub(f.caughtUpAt) > l.maxLag) || (l.Unanswered(f) && now.Sub(f.calledAt) > l.maxLag)
}
