package fetcher

import (
	"bytes"
	"slices"
	"testing"

	"github.com/millrace-broker/millrace/segment/batch"
)

func TestALastBatchThatNothingConfirmsIsFetchedAgain(t *testing.T) {
	newEpoch := batchAt(2)
	newEpoch.SetLeaderEpoch(7)
	for name, c := range map[string]struct {
		sent []batch.Batch
		kept int
	}{
		"in order":                  {[]batch.Batch{batchAt(1), batchAt(2)}, 2},
		"a gap at the end":          {[]batch.Batch{batchAt(1), batchAt(2), batchAt(7)}, 2},
		"then a partial batch":      {[]batch.Batch{batchAt(1), batchAt(7), batchAt(8)[:30]}, 1},
		"a gap in the middle":       {[]batch.Batch{batchAt(1), batchAt(7), batchAt(8)}, 3},
		"one batch":                 {[]batch.Batch{batchAt(7)}, 1},
		"a new epoch at the end":    {[]batch.Batch{batchAt(1), newEpoch}, 1},
		"an uncommitted gap":        {[]batch.Batch{batchAt(10), batchAt(12)}, 1},
		"an overlap in a new epoch": {[]batch.Batch{batchAt(1), batchAt(7), newEpoch}, 3},
		"nothing":                   {},
	} {
		if got, want := withoutDoubtfulEnd(slices.Concat(c.sent...), 10), slices.Concat(c.sent[:c.kept]...); !bytes.Equal(got, want) {
			t.Errorf("%s: kept %d bytes, want %d", name, len(got), len(want))
		}
	}
}
