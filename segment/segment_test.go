package segment

import (
	"bytes"
	"errors"
	"math"
	"slices"
	"strings"
	"testing"

	"github.com/millrace-broker/millrace/internal/vfs"
	"github.com/millrace-broker/millrace/internal/vfs/memfs"
	"github.com/millrace-broker/millrace/segment/batch"
)

func ok(tb testing.TB, err error) {
	tb.Helper()
	if err != nil {
		tb.Fatal(err)
	}
}

func batchAt(offset int64, value []byte) []byte {
	b := batch.Builder{BaseOffset: offset}
	b.Add(1000+offset, nil, value)
	return b.Build()
}

func created(t *testing.T, fsys vfs.FS, dir string) *Segment {
	t.Helper()
	s := New(vfs.NewCache(fsys, 4, 4), dir, 0, "")
	ok(t, s.Create())
	t.Cleanup(s.Close)
	return s
}

func visitNothing(batch.Batch) error { return nil }

func TestNames(t *testing.T) {
	if path := Path("d", 42, LogSuffix); path != "d/00000000000000000042.log" {
		t.Errorf("path is %s", path)
	}
	if offset, suffix, ok := ParseName("00000000000000000042.log.swap"); offset != 42 || suffix != ".log.swap" || !ok {
		t.Errorf("parsed as %d, %q, %v", offset, suffix, ok)
	}
	for _, name := range []string{"42.log", "-0000000000000000042.log", "99999999999999999999.log", "00000000000000000042"} {
		if _, _, ok := ParseName(name); ok {
			t.Errorf("%s was accepted", name)
		}
	}
}

func TestIndexesAreWrittenInRunsAndRebuiltTheSame(t *testing.T) {
	disk := memfs.New()
	s := created(t, disk, "/")
	writes := 0
	disk.SetHook(func(op memfs.Op, path string) error {
		if op == memfs.OpWrite && strings.HasSuffix(path, "index") {
			writes++
		}
		return nil
	})
	for offset := range int64(1000) {
		ok(t, s.Append([][]byte{batchAt(offset, nil)}, 0))
	}
	if writes > 20 {
		t.Errorf("%d index writes for 1000 entries", writes)
	}
	files := func() (all []byte) {
		ok(t, s.Seal())
		for _, path := range s.Paths() {
			data, err := vfs.ReadFile(disk, path)
			ok(t, err)
			all = append(all, data...)
		}
		return all
	}
	want := files()
	if tail, err := s.Rebuild(math.MaxInt64, 0, visitNothing); tail != nil || err != nil || !bytes.Equal(files(), want) {
		t.Errorf("rebuilding gave %v, %v, or other files", tail, err)
	}
}

func TestSmallReadsAreMappedAndLargeOnesAreNot(t *testing.T) {
	s := created(t, vfs.OS{}, t.TempDir())
	const batches = 1500
	for offset := range int64(batches) {
		ok(t, s.Append([][]byte{batchAt(offset, make([]byte, 4000))}, 4096))
	}
	mappedShare := func(step int64) (percent int64) {
		for offset := int64(0); offset < batches; offset += step {
			var r Range
			_, err := s.Read(Query{Offset: offset, Limit: batches, MaxBytes: step * 4000, AtLeastOne: true}, &r)
			ok(t, err)
			first := make([]byte, len(batchAt(0, make([]byte, 4000))))
			if _, err := r.ReadAt(first, 0); err != nil || !bytes.Equal(first, batchAt(offset, make([]byte, 4000))) {
				t.Fatalf("wrong bytes at %d: %v", offset, err)
			}
			if r.Mapped() != nil {
				percent += 100 * step
			}
			r.Release()
		}
		return percent / batches
	}
	if large, small := mappedShare(300), mappedShare(1); large != 0 || small < 95 {
		t.Errorf("%d%% of large and %d%% of small reads were mapped", large, small)
	}
}

func TestReservationsGrowWithTheSegment(t *testing.T) {
	s := created(t, vfs.OS{}, t.TempDir())
	steps := 0
	for offset := range int64(400) {
		b := batchAt(offset, make([]byte, 25_000))
		if n := s.ReservationFor(int64(len(b)), 1<<30); n > 0 {
			if steps++; n > s.Size()+2*int64(len(b)) {
				t.Errorf("%d bytes reserved at size %d", n, s.Size())
			}
			s.Reserve(n)
		}
		ok(t, s.Append([][]byte{b}, 4096))
	}
	_, due := s.NextWriteBack()
	_, dueAgain := s.NextWriteBack()
	if steps == 0 || steps > 15 || !due || dueAgain {
		t.Errorf("%d reservations; write-back due: %v, then %v", steps, due, dueAgain)
	}
}

func TestBatchesAboveTheScanBufferAndOffsetsBeyondTheIndex(t *testing.T) {
	s := created(t, memfs.New(), "/")
	data := slices.Concat(batchAt(0, make([]byte, 3<<20)), batchAt(1, nil), batchAt(1<<33, nil), batchAt(1<<33+1, nil))
	ok(t, vfs.WriteFile(s.cache, s.Path(), data))
	tail, err := s.Rebuild(math.MaxInt64, 0, visitNothing)
	ok(t, errors.Join(err, s.Seal()))
	_, err = s.Load(false)
	ok(t, err)
	r, _, found, err := s.FindTime(1000+1<<33+1, 0, 1<<30)
	if tail != nil || err != nil || !found || r.Offset != 1<<33+1 {
		t.Errorf("tail %v; found %+v, %v", tail, r, err)
	}
}

// Whatever the file holds, what Rebuild keeps is a prefix that loads and reads back whole.
func FuzzRebuild(f *testing.F) {
	valid := slices.Concat(batchAt(0, []byte("a")), batchAt(1, batchAt(2, nil)), batchAt(5, nil))
	f.Add(valid)
	f.Add(valid[:len(valid)-80])
	f.Add(append([]byte("junk"), valid...))
	f.Fuzz(func(t *testing.T, data []byte) {
		s := created(t, memfs.New(), "/")
		ok(t, vfs.WriteFile(s.cache, s.Path(), data))
		tail, err := s.Rebuild(math.MaxInt64, 0, visitNothing)
		if ok(t, err); tail != nil {
			_, searchErr := s.HoldsBatch(tail)
			_, holeErr := s.HoldsBatchBeforeHole(tail)
			_, saveErr := s.SaveTail(tail, "/cut")
			ok(t, errors.Join(searchErr, holeErr, saveErr, s.CutTail()))
		}
		ok(t, s.Seal())
		_, err = s.Load(false)
		ok(t, err)
		var kept []byte
		for b, err := range s.Batches(0) {
			ok(t, err)
			kept = append(kept, b...)
		}
		if !bytes.HasPrefix(data, kept) || (tail == nil) != (len(kept) == len(data)) {
			t.Fatalf("kept %d of %d bytes, with tail %v", len(kept), len(data), tail)
		}
	})
}

// Kafka's DumpLogSegments finds no record with the timestamp of such an entry.
func TestAnEmptiedBatchGetsNoEntryInTheTimeIndex(t *testing.T) {
	emptied, err := batch.Filter(nil, batchAt(1, nil), batch.FilterOptions{KeepEmpty: true}, func(batch.Record) bool { return false })
	ok(t, err)
	s := created(t, memfs.New(), "/")
	ok(t, s.Append([][]byte{batchAt(0, nil), emptied}, 0))
	if newest := s.Newest(); newest.Offset != 0 || newest.TimestampMs != 1000 {
		t.Errorf("the newest record is %+v", newest)
	}
}
