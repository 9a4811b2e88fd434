package machine

import (
	"cmp"
	"slices"

	"github.com/millrace-broker/millrace/internal/wire"
)

const noEpoch = -1

// report says how far one replica's log goes.
type report struct {
	broker int32
	end    int64
	// claims is set if the replica once had every committed record, so that its log is a beginning of the true one.
	claims bool
	// detailed is false for Apache Kafka and for earlier releases, which tell only the end.
	detailed bool
	wire.LogReport
}

func (r report) hasClaim() bool { return r.claims }

// epochAt returns the leader epoch of an offset, or noEpoch if that is older than those reported.
func (r report) epochAt(offset int64) int32 {
	for _, e := range slices.Backward(r.Epochs) {
		if e.Offset <= offset {
			return e.Epoch
		}
	}
	return noEpoch
}

// lastEpoch is that of the last record or, in an empty log, the one in force where it starts.
func (r report) lastEpoch() int32 {
	if epoch := r.epochAt(r.end - 1); epoch != noEpoch {
		return epoch
	}
	return r.epochAt(r.end)
}

// longest returns the log that loses least. Of equal ones it takes the first.
//
// The best of the replicas with a claim sets the standard. Any other may hold records that were never committed,
// where that one holds the true ones, so it wins only if it has the same log and more of it.
func longest(reports []report) report {
	sound := func(r report) bool { return r.claims && !r.Incomplete && r.end >= r.Committed }
	if slices.ContainsFunc(reports, sound) {
		reports = keep(reports, func(r report) bool { return !r.Incomplete })
	}
	// A crash can take the epochs of a log whose records were all deleted. A log that ends below it would use their offsets again.
	var floor int64
	for _, r := range reports {
		if r.claims && r.detailed && r.lastEpoch() == noEpoch {
			floor = max(floor, min(r.end, r.Committed))
		}
	}
	reports = keep(reports, func(r report) bool { return r.end >= floor })
	claimants := keep(reports, report.hasClaim)
	if len(claimants) == 0 {
		return furthest(reports)
	}
	standard := furthest(claimants)
	continuing := keep(reports, func(r report) bool { return r.continues(standard) })
	return furthest(append([]report{standard}, continuing...))
}

// furthest goes by the last epoch, if all have told it, then by the end, and then prefers a log without holes.
func furthest(reports []report) report {
	byEpoch := !slices.ContainsFunc(reports, func(r report) bool { return !r.detailed })
	return slices.MaxFunc(reports, func(a, b report) int {
		order := cmp.Compare(a.end, b.end)
		if byEpoch {
			order = cmp.Or(cmp.Compare(a.lastEpoch(), b.lastEpoch()), order)
		}
		switch {
		case order != 0 || a.Incomplete == b.Incomplete:
			return order
		case a.Incomplete:
			return -1
		default:
			return 1
		}
	})
}

// continues reports whether a log has all of another. Without epochs, that is known
// only if the other is empty or has lost committed records.
func (r report) continues(other report) bool {
	if r.end < other.end {
		return false
	}
	if !r.detailed || !other.detailed {
		return other.end == 0 || other.end < max(r.Committed, other.Committed)
	}
	ours, theirs := r.epochAt(other.end-1), other.epochAt(other.end-1)
	if ours == noEpoch || theirs != noEpoch {
		return ours == theirs || ours == noEpoch
	}
	// The other's records were all deleted. Left is the epoch in force at its end, if that.
	epoch := other.epochAt(other.end)
	return ours <= epoch && epoch <= r.epochAt(other.end) || other.end <= r.Committed || other.end < other.Committed
}

// lacksCommitted reports whether a log ends below what a replica with a claim knows to have been committed.
func (r report) lacksCommitted(reports []report) bool {
	return slices.ContainsFunc(reports, func(other report) bool { return other.claims && r.end < other.Committed })
}
