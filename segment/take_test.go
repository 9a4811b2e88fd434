package segment

import (
	"math"
	"os"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/millrace-broker/millrace/internal/vfs"
	"github.com/millrace-broker/millrace/internal/vfs/memfs"
	"github.com/millrace-broker/millrace/segment/batch"
)

func appendBatches(t *testing.T, s *Segment, n int, value []byte) {
	t.Helper()
	for range n {
		ok(t, s.Append([][]byte{batchAt(s.End(), value)}, 4096))
	}
}

func readLength(t *testing.T, s *Segment, q Query) int {
	t.Helper()
	var r Range
	defer r.Release()
	_, err := s.Read(q, &r)
	ok(t, err)
	return r.Len()
}

func TestACheckIsReusedOnlyForAMomentAndOnRequest(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, size := created(t, memfs.New(), "/"), len(batchAt(0, nil))
		expect := func(what string, q Query, batches int) {
			t.Helper()
			if got := readLength(t, s, q); got != batches*size {
				t.Errorf("%s: %d batches, want %d", what, got/size, batches)
			}
		}
		spoil := func(offset int) {
			ok(t, vfs.With(s.cache, s.Path(), os.O_WRONLY, func(f vfs.File) error {
				_, err := f.WriteAt([]byte{1}, int64(offset*size))
				return err
			}))
		}
		reusing := Query{Limit: math.MaxInt64, MaxBytes: 1 << 20, ReuseCheck: true}
		appendBatches(t, s, 100, nil)
		expect("at first", reusing, 100)
		spoil(20)
		time.Sleep(checkLasts)
		appendBatches(t, s, 10, nil)
		spoil(105)
		expect("the new batches are checked", reusing, 105)
		expect("up to a lower limit", Query{Limit: 90, MaxBytes: 1 << 20, ReuseCheck: true}, 90)
		expect("with fewer bytes", Query{Limit: 90, MaxBytes: int64(10 * size), ReuseCheck: true}, 10)
		expect("unasked", Query{Limit: 110, MaxBytes: 1 << 20}, 20)
		time.Sleep(time.Millisecond)
		expect("later", reusing, 20)
	})
}

// coldDisk notes where its files are read, and has none of them cached.
type coldDisk struct {
	vfs.FS
	reads [][2]int64
}

func (d *coldDisk) Open(path string, flag int) (vfs.File, error) {
	f, err := d.FS.Open(path, flag)
	return coldFile{f, d}, err
}

type coldFile struct {
	vfs.File
	disk *coldDisk
}

func (coldFile) Cold(int64) bool { return true }

func (f coldFile) ReadAt(p []byte, position int64) (int, error) {
	f.disk.reads = append(f.disk.reads, [2]int64{position, position + int64(len(p))})
	return f.File.ReadAt(p, position)
}

func TestAColdRangeIsReadInOrderBeforeItsHeadersAre(t *testing.T) {
	disk := &coldDisk{FS: memfs.New()}
	s := created(t, disk, "/")
	appendBatches(t, s, 20, make([]byte, 16<<10))
	length := readLength(t, s, Query{Limit: 20, MaxBytes: 1 << 20})
	var reached int64
	for _, read := range disk.reads {
		if read[0] > reached {
			t.Fatalf("a read jumps from byte %d to %d", reached, read[0])
		}
		reached = max(reached, read[1])
	}
	if reached != s.Size() || int64(length) != s.Size() {
		t.Errorf("read %d and served %d of %d bytes", reached, length, s.Size())
	}
}

// Whatever becomes of the file, a read ends, and returns only whole batches whose offsets rise.
func FuzzRead(f *testing.F) {
	f.Add(uint16(7), byte(1), int64(0), int64(1000))
	f.Add(uint16(79), byte(4), int64(1), int64(1))
	f.Fuzz(func(t *testing.T, at uint16, bits byte, offset, maxBytes int64) {
		s := created(t, memfs.New(), "/")
		data := slices.Concat(batchAt(0, nil), batchAt(1, nil), batchAt(5, nil), batchAt(6, nil))
		ok(t, s.Append([][]byte{data}, 100))
		data[int(at)%len(data)] ^= bits
		ok(t, vfs.WriteFile(s.cache, s.Path(), data))
		var r Range
		defer r.Release()
		if _, err := s.Read(Query{Offset: offset, Limit: 7, MaxBytes: max(maxBytes, 0), AtLeastOne: true}, &r); err != nil {
			return
		}
		served := make([]byte, r.Len())
		_, err := r.ReadAt(served, 0)
		ok(t, err)
		for next := int64(0); len(served) > 0; {
			b, rest, err := batch.Next(served)
			ok(t, err)
			ok(t, checkOrder(b, next, s.End()))
			next, served = b.LastOffset()+1, rest
		}
	})
}
