package engine

import (
	"slices"

	"github.com/millrace-broker/millrace/engine/internal/producers"
)

// stability tracks the first offset whose transaction is not decided for good.
// A marker decides only once it is below the high watermark.
type stability struct {
	firstOpen int64
	// ended holds transactions whose markers are not committed, rising in both
	// offsets. One that began after a later-ending one can never come first.
	ended []endedTxn
}

type endedTxn struct{ first, marker int64 }

func (s *stability) reset(firstOpen int64) { s.firstOpen, s.ended = firstOpen, nil }

func (s *stability) end(first, marker int64) {
	n := len(s.ended)
	for n > 0 && s.ended[n-1].first >= first {
		n--
	}
	s.ended = append(s.ended[:n], endedTxn{first, marker})
}

func (s *stability) commit(highWatermark int64) {
	n := 0
	for n < len(s.ended) && s.ended[n].marker < highWatermark {
		n++
	}
	s.ended = slices.Delete(s.ended, 0, n)
}

func (s *stability) firstUndecided() int64 {
	firstEnded := int64(producers.NoOffset)
	if len(s.ended) > 0 {
		firstEnded = s.ended[0].first
	}
	return min(s.firstOpen, firstEnded)
}
