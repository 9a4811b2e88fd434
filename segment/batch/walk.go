package batch

import "math"

// summary is what validation needs to know of well-formed records.
type summary struct {
	minTimeDelta, maxTimeDelta int64
	nullKey                    bool
}

// walk reports whether data is exactly count well-formed magic 2 records with
// the offset deltas 0, 1, 2 and so on.
func walk(data []byte, count int32) (s summary, ok bool) {
	s = summary{minTimeDelta: math.MaxInt64, maxTimeDelta: math.MinInt64}
	for index := range int64(count) {
		var r Record
		var err error
		if data, err = decodeRecord(data, &r); err != nil || r.Offset != index {
			return s, false
		}
		s.minTimeDelta, s.maxTimeDelta = min(s.minTimeDelta, r.Timestamp), max(s.maxTimeDelta, r.Timestamp)
		s.nullKey = s.nullKey || r.Key == nil
	}
	return s, len(data) == 0
}
