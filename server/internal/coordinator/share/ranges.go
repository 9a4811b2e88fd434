package share

import (
	"cmp"
	"math"

	"github.com/millrace-broker/millrace/internal/coordrecord"
)

// Range is consecutive offsets in one state.
type Range = coordrecord.ShareRange

func wellFormed(r Range) bool {
	return 0 <= r.First && r.First <= r.Last && r.Last < math.MaxInt64 && r.Deliveries >= 0 &&
		coordrecord.Available <= r.State && r.State <= coordrecord.Archived
}

// further returns the one of two ranges whose records have got further. As that
// does not depend on their order, a write that comes late or twice undoes nothing.
func further(a, b Range) Range {
	if a.State.Finished() != b.State.Finished() {
		if a.State.Finished() {
			return a
		}
		return b
	}
	if cmp.Or(cmp.Compare(a.Deliveries, b.Deliveries), cmp.Compare(a.State, b.State)) >= 0 {
		return a
	}
	return b
}

// ordered returns any ranges sorted and without overlaps, less those that make no sense. It may return its argument.
func ordered(ranges []Range) []Range {
	inOrder := true
	for i, r := range ranges {
		inOrder = inOrder && wellFormed(r) && (i == 0 || ranges[i-1].Last < r.First)
	}
	switch half := len(ranges) / 2; {
	case inOrder:
		return ranges
	case half == 0:
		return nil
	default:
		return merge(ordered(ranges[:half]), ordered(ranges[half:]), 0)
	}
}

// merge returns a new list with what two ordered lists say of the offsets from start on.
func merge(a, b []Range, start int64) (merged []Range) {
	for next := start; ; {
		a, b = from(a, next), from(b, next)
		if len(a) == 0 || len(b) > 0 && b[0].First < a[0].First {
			a, b = b, a
		}
		if len(a) == 0 {
			return merged
		}
		piece, first, last := a[0], max(a[0].First, next), a[0].Last
		if len(b) > 0 && b[0].First <= first {
			piece, last = further(piece, b[0]), min(last, b[0].Last)
		} else if len(b) > 0 {
			last = min(last, b[0].First-1)
		}
		piece.First, piece.Last = first, last
		merged, next = AppendRange(merged, piece), last+1
	}
}

func from(ranges []Range, offset int64) []Range {
	for len(ranges) > 0 && ranges[0].Last < offset {
		ranges = ranges[1:]
	}
	return ranges
}

// below returns a new list without the offsets from end on.
func below(ranges []Range, end int64) (kept []Range) {
	for _, r := range ranges {
		if r.Last = min(r.Last, end-1); r.First <= r.Last {
			kept = append(kept, r)
		}
	}
	return kept
}

// AppendRange adds a range that lies beyond the others, as part of the last if it continues that.
func AppendRange(ranges []Range, r Range) []Range {
	if len(ranges) > 0 {
		if last := &ranges[len(ranges)-1]; last.Last+1 == r.First && last.State == r.State && last.Deliveries == r.Deliveries {
			last.Last = r.Last
			return ranges
		}
	}
	return append(ranges, r)
}

// complete counts the finished offsets.
func complete(ranges []Range) int32 {
	var count int64
	for _, r := range ranges {
		if r.State.Finished() {
			count += r.Last - r.First + 1
		}
	}
	return int32(min(count, math.MaxInt32))
}
