package share

import (
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/millrace-broker/millrace/internal/coordrecord"
	"github.com/millrace-broker/millrace/server/internal/errcode"
)

const (
	// Unset stands for a start offset that is yet to be chosen, and for the epoch of a leader that is yet to come.
	Unset = -1
	// maxRanges keeps a snapshot within a batch of the default size.
	maxRanges = 45_000
)

// Key names a share-partition.
type Key = coordrecord.ShareStateKey

// Action is what is asked of a coordinator.
type Action kmsg.Key

// The actions, with the fields of a [Request] that they use.
const (
	// Initialize makes a state, or replaces it if Start is set and the request is no repeat. StateEpoch, Start.
	Initialize = Action(kmsg.InitializeShareGroupState)
	// Read returns a state, and makes it the leader's who asks. LeaderEpoch; with a Cut also StateEpoch.
	Read = Action(kmsg.ReadShareGroupState)
	// Write adds a leader's progress. All fields but Cut.
	Write = Action(kmsg.WriteShareGroupState)
	// Delete drops a state, unless it is of a later epoch. StateEpoch, or 0 for any.
	Delete = Action(kmsg.DeleteShareGroupState)
	// Summarize returns a state without its ranges.
	Summarize = Action(kmsg.ReadShareGroupStateSummary)
	// rewrite is the coordinator's own: it stores a snapshot, so that the records before it can go.
	rewrite Action = -1
)

// Request is an action on one share-partition. Its ranges must not change once it is sent.
type Request struct {
	Action Action
	Key
	StateEpoch, LeaderEpoch int32
	Start                   int64
	Ranges                  []Range
	Cut                     *Cut
}

// Cut has a Read forget what became of records that the log has lost, as after an unclean election, or else those
// that take their offsets would never be delivered. It is one step with the Read, which replaces the epoch that it goes by.
type Cut struct {
	// LeaderEpoch is the one that the state must still have.
	LeaderEpoch int32
	// End is an offset from which the log has none of the records that the leader of that epoch had.
	End int64
}

// Takes reports whether a state speaks of offsets that are cut off.
func (c *Cut) Takes(start int64, ranges []Range) bool {
	return start > c.End || len(ranges) > 0 && ranges[len(ranges)-1].Last >= c.End
}

// Summary is how far a group has got in a partition. StartOffset is [Unset] if it has not begun.
type Summary struct {
	StartOffset int64
	// LeaderEpoch is that of the last leader to read the state since it was initialized, or [Unset].
	LeaderEpoch, StateEpoch int32
	// DeliveryComplete counts the finished offsets from StartOffset on.
	DeliveryComplete int32
	Err              error
}

// Result answers a request. Only that of Read has ranges, which must not be changed.
type Result struct {
	Summary
	Ranges []Range
}

func failure(err error) Result {
	return Result{Summary: Summary{StartOffset: Unset, LeaderEpoch: Unset, DeliveryComplete: Unset, Err: err}}
}

// state is what is stored of a share-partition, or nil if nothing is. It never changes; its methods return new ones.
type state coordrecord.ShareSnapshot

// change is a state and the record that leads to it: the update if there is one, or else a snapshot or a tombstone.
type change struct {
	next   *state
	update *coordrecord.ShareUpdate
}

var errUninitialized = errcode.New(kerr.InvalidRequest, "the share group has no state in this partition")

// decide returns what a request does. Even one that changes nothing is stored, which a deposed coordinator cannot do.
func (s *state) decide(req Request, nowMs int64) (change, error) {
	switch {
	case req.Action == Delete && s != nil && 0 < req.StateEpoch && req.StateEpoch < s.StateEpoch:
		return change{}, kerr.FencedStateEpoch
	case req.Action == Delete:
		return change{}, nil
	case req.Action == Initialize:
		return s.initialize(req, nowMs)
	case s == nil:
		return change{}, errUninitialized
	case req.Action == rewrite:
		return change{next: s}, nil
	case req.LeaderEpoch < 0:
		return change{}, errcode.New(kerr.InvalidRequest, "the leader epoch is negative")
	case req.LeaderEpoch < s.LeaderEpoch:
		return change{}, kerr.FencedLeaderEpoch
	case req.Action == Read:
		return s.read(req, nowMs)
	default:
		return s.write(req, nowMs)
	}
}

func (s *state) initialize(req Request, nowMs int64) (change, error) {
	next := &state{StateEpoch: req.StateEpoch, LeaderEpoch: Unset, Start: req.Start, CreatedMs: nowMs, WrittenMs: nowMs}
	switch {
	case req.StateEpoch < 0 || req.Start < Unset:
		return change{}, errcode.New(kerr.InvalidRequest, "the state epoch or the start offset is negative")
	case s == nil:
	case req.Start == Unset: // a group coordinator that is not sure of having asked before
		*next = *s
		next.StateEpoch = req.StateEpoch // against a Delete that it gave up on
	case req.StateEpoch < s.StateEpoch:
		return change{}, kerr.FencedStateEpoch
	case req.StateEpoch == s.StateEpoch && s.LeaderEpoch != Unset: // a repeat, as each new start comes with a new epoch
		next = s
	default:
		next.SnapshotEpoch = s.SnapshotEpoch
	}
	return change{next: next}, nil
}

func (s *state) read(req Request, nowMs int64) (change, error) {
	c := s.advance(req.LeaderEpoch, Unset, nil, nowMs)
	switch cut := req.Cut; {
	case cut == nil:
	case cut.End < 0:
		return change{}, errcode.New(kerr.InvalidRequest, "the end of the log is negative")
	case req.StateEpoch != s.StateEpoch || cut.LeaderEpoch != s.LeaderEpoch:
		return change{}, kerr.FencedStateEpoch
	case cut.Takes(s.Start, s.Ranges):
		c.next.Start, c.next.Ranges, c.update = min(s.Start, cut.End), below(s.Ranges, cut.End), nil
	}
	return c, nil
}

func (s *state) write(req Request, nowMs int64) (change, error) {
	// Epochs start again when a group is deleted and made anew. Then only the want of a Read gives a stale leader away.
	if req.StateEpoch != s.StateEpoch || s.LeaderEpoch == Unset {
		return change{}, kerr.FencedStateEpoch
	}
	for _, r := range req.Ranges {
		if !wellFormed(r) {
			return change{}, errcode.New(kerr.InvalidRequest, "offsets %d to %d cannot be in state %d", r.First, r.Last, r.State)
		}
	}
	c := s.advance(req.LeaderEpoch, req.Start, ordered(req.Ranges), nowMs)
	if max(len(c.next.Ranges), len(req.Ranges)) > maxRanges {
		return change{}, errcode.New(kerr.InvalidRequest, "a state has at most %d ranges", maxRanges)
	}
	return c, nil
}

func (s *state) advance(leaderEpoch int32, start int64, ranges []Range, nowMs int64) change {
	update := &coordrecord.ShareUpdate{SnapshotEpoch: s.SnapshotEpoch, LeaderEpoch: leaderEpoch, Start: max(start, s.Start), Ranges: ranges}
	next := s.updated(*update, nowMs)
	update.Complete = new(next.summary().DeliveryComplete)
	return change{next, update}
}

func (s *state) updated(update coordrecord.ShareUpdate, atMs int64) *state {
	next := *s
	next.LeaderEpoch, next.WrittenMs = max(s.LeaderEpoch, update.LeaderEpoch), atMs
	if update.Start != Unset {
		next.Start = update.Start
	}
	next.Ranges = merge(s.Ranges, ordered(update.Ranges), next.Start)
	return &next
}

// snapshotted returns the state as its next snapshot has it.
func (s *state) snapshotted() *state {
	next := *s
	next.SnapshotEpoch, next.Complete = s.SnapshotEpoch+1, new(s.summary().DeliveryComplete)
	if s.LeaderEpoch == 0 {
		next.Led = 1
	}
	return &next
}

func (s *state) summary() Summary {
	if s == nil {
		return failure(nil).Summary
	}
	summary := Summary{StartOffset: s.Start, LeaderEpoch: s.LeaderEpoch, StateEpoch: s.StateEpoch, DeliveryComplete: Unset}
	if s.Start != Unset {
		summary.DeliveryComplete = complete(s.Ranges)
	}
	return summary
}
