package index

import (
	"encoding/hex"
	"errors"
	"path/filepath"
	"testing"

	"github.com/millrace-broker/millrace/internal/vfs"
	"github.com/millrace-broker/millrace/internal/vfs/memfs"
)

func check[T comparable](t *testing.T, want T) func(T, error) {
	t.Helper()
	return func(got T, err error) {
		t.Helper()
		if err != nil || got != want {
			t.Fatalf("got %+v, %v; want %+v", got, err, want)
		}
	}
}

func TestFilesAreInKafkasFormats(t *testing.T) {
	cache := vfs.NewCache(memfs.New(), 1, 1)
	offsets, times, aborts := NewOffsets(cache, "/o", 100), NewTimes(cache, "/t", 100), NewAborts(cache, "/a", 100)
	offsets.Add(OffsetEntry{Offset: 103, Position: 0x1234})
	times.Add(TimeEntry{TimestampMs: 0x99, Offset: 103})
	times.Add(TimeEntry{TimestampMs: 0x99, Offset: 105})
	aborts.Add(AbortEntry{ProducerID: 7, FirstOffset: 0x10, LastOffset: 0x70, LastStable: 0x71})
	check(t, true)(true, errors.Join(offsets.Seal(), times.Seal(), aborts.Seal()))
	for path, want := range map[string]string{
		"/o": "00000003" + "00001234",
		"/t": "0000000000000099" + "00000003",
		"/a": "0000" + "0000000000000007" + "0000000000000010" + "0000000000000070" + "0000000000000071",
	} {
		data, err := vfs.ReadFile(cache, path)
		check(t, want)(hex.EncodeToString(data), err)
	}
}

func TestLookUpsSpanTheFileAndMemory(t *testing.T) {
	const base, entries = 1000, 20_000 // The mapping is outgrown twice.
	cache, path := vfs.NewCache(vfs.OS{}, 1, 1), filepath.Join(t.TempDir(), "index")
	x := NewOffsets(cache, path, base)
	defer x.Close()
	nth := func(i int64) OffsetEntry { return OffsetEntry{Offset: base + 10*i, Position: 50 * i} }
	for i := int64(1); i <= entries; i++ {
		if x.Add(nth(i)); x.Due() {
			check(t, true)(true, x.Write())
		}
		for _, j := range []int64{0, i / 2, i - 1} {
			check(t, nth(j))(x.Floor(nth(j).Offset + 9))
			after, _, err := x.After(nth(j).Position + 1)
			check(t, nth(j+1))(after, err)
		}
	}
	check(t, nth(entries-1))(x.Truncate(nth(entries).Offset))
	check(t, nth(500))(x.Truncate(nth(500).Offset + 1))
	check(t, nth(500))(x.Floor(1 << 60))
	check(t, nth(500))(NewOffsets(cache, path, base).Load(1 << 30))
}

// Whatever a file holds, loading and searching it end, and fail only with ErrCorrupt.
func FuzzIndexes(f *testing.F) {
	f.Add([]byte{0, 0, 0, 3, 0, 0, 0, 9}, int64(5))
	f.Add(make([]byte, 816), int64(-1))
	f.Fuzz(func(t *testing.T, data []byte, target int64) {
		cache := vfs.NewCache(memfs.New(), 1, 1)
		check(t, true)(true, vfs.WriteFile(cache, "/f", data))
		offsets, times, aborts := NewOffsets(cache, "/f", 0), NewTimes(cache, "/f", 0), NewAborts(cache, "/f", 0)
		var errs [6]error
		_, errs[0] = offsets.Load(1 << 20)
		_, errs[1] = offsets.Floor(target)
		_, errs[2] = times.Load(1 << 20)
		_, errs[3] = times.Floor(target)
		errs[4], errs[5] = aborts.Load(1<<20), aborts.Scan(target, func(AbortEntry) bool { return true })
		for _, err := range errs {
			if err != nil && !errors.Is(err, ErrCorrupt) {
				t.Fatal(err)
			}
		}
	})
}
