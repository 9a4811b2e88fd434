package repair

import (
	"maps"
	"path/filepath"
	"testing"

	"github.com/google/go-cmp/cmp"
)

func TestTrim(t *testing.T) {
	original := write(t, ordinary)
	all, bounds := consume(t, duplicate(t, original))
	end := bounds.End
	for name, tc := range map[string]struct {
		trim   func(string, int64, Options) (Trimmed, error)
		offset int64
		want   Trimmed
	}{
		"before the start":     {TrimBefore, 0, Trimmed{End: end}},
		"before a record":      {TrimBefore, 400, Trimmed{Dropped: &Span{First: 0, Last: 399}, Start: 400, End: end}},
		"before the end":       {TrimBefore, end, Trimmed{Dropped: &Span{First: 0, Last: end - 1}, Start: end, End: end}},
		"from the start":       {TrimFrom, 0, Trimmed{Dropped: &Span{First: 0, Last: end - 1}}},
		"from inside a batch":  {TrimFrom, 400, Trimmed{Dropped: &Span{First: 399, Last: end - 1}, End: 399}},
		"from before a marker": {TrimFrom, 13, Trimmed{Dropped: &Span{First: 13, Last: end - 1}, End: 13, Open: []OpenTxn{{100, 7}}}},
		"from beyond the end":  {TrimFrom, end + 5, Trimmed{End: end}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			partition := duplicate(t, original)
			dir := filepath.Dir(partition)
			before, size := contents(dir), must(List(t.Context(), dir, quick))[0].Bytes
			dry := must(tc.trim(partition, tc.offset, Options{DryRun: true}))
			if !maps.Equal(before, contents(dir)) {
				t.Error("the dry run changed files")
			}
			got := must(tc.trim(partition, tc.offset, quick))
			tc.want.Path, tc.want.FreedBytes = partition, size-must(List(t.Context(), dir, quick))[0].Bytes
			if diff := cmp.Diff(tc.want, got) + cmp.Diff(tc.want, dry); diff != "" {
				t.Error(diff)
			}
			wantClean(t, dir, quick)
			values, bounds := consume(t, partition)
			left := without(all, func(offset int64) bool { return offset < got.Start || offset >= bounds.LastStable })
			if bounds.Start != got.Start || bounds.End != got.End || (bounds.LastStable < got.End) != (len(got.Open) > 0) || !maps.Equal(values, left) {
				t.Errorf("the engine has %d records in %+v", len(values), bounds)
			}
		})
	}
}

func TestTrimRefusesOffsetsOutsideTheLog(t *testing.T) {
	partition := write(t, ordinary)
	must(TrimBefore(partition, 400, quick))
	before := contents(partition)
	_, beyond := TrimBefore(partition, 9999, quick)
	_, below := TrimFrom(partition, 399, quick)
	if beyond == nil || below == nil || !maps.Equal(before, contents(partition)) {
		t.Errorf("%v; %v", beyond, below)
	}
}
