package producers

import "slices"

// Stability tracks the first offset whose transaction is not decided for good.
// A marker decides only once it is below the high watermark. [Table.Publish] keeps it up to date.
type Stability struct {
	firstOpen int64
	// ended holds transactions whose markers are not committed, rising in both
	// offsets. One that began after a later-ending one can never come first.
	ended []endedTxn
}

type endedTxn struct{ first, marker int64 }

func (s *Stability) end(txn endedTxn) {
	n := len(s.ended)
	for n > 0 && s.ended[n-1].first >= txn.first {
		n--
	}
	s.ended = append(s.ended[:n], txn)
}

// Commit decides the transactions whose markers lie below the high watermark.
func (s *Stability) Commit(highWatermark int64) {
	n := 0
	for n < len(s.ended) && s.ended[n].marker < highWatermark {
		n++
	}
	s.ended = slices.Delete(s.ended, 0, n)
}

// FirstUndecided returns NoOffset if every transaction is decided.
func (s *Stability) FirstUndecided() int64 {
	if len(s.ended) > 0 {
		return min(s.firstOpen, s.ended[0].first)
	}
	return s.firstOpen
}
