package pagecache

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/millrace-broker/millrace/internal/vfs"
	"github.com/millrace-broker/millrace/segment"
	"github.com/millrace-broker/millrace/segment/batch"
)

const mib = 1 << 20

// disk has one file, which keeps no bytes and counts those evicted.
type disk struct {
	vfs.FS
	vfs.Region
	resident bool
	evicted  int64
	probes   int
}

type file struct {
	vfs.File
	*disk
}

func (d *disk) Open(string, int) (vfs.File, error)  { return file{disk: d}, nil }
func (*disk) Close() error                          { return nil }
func (file) Close() error                           { return nil }
func (file) Stat() (vfs.Info, error)                { return vfs.Info{}, nil }
func (file) WriteVAt([][]byte, int64) error         { return nil }
func (file) WriteAt(p []byte, _ int64) (int, error) { return len(p), nil }
func (f file) Evict(_, length int64)                { f.evicted += length }
func (f file) Map(_, _ int64) (vfs.Region, error)   { return f.disk, nil }

func (d *disk) Resident(int64) bool {
	d.probes++
	return d.resident
}

// withSegment runs test on a segment of 1.5 GiB, and returns how many MiB were evicted.
func withSegment(t *testing.T, d *disk, test func(*Evictor, *segment.Segment)) int64 {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		s := segment.New(vfs.NewCache(d, 10, 10), "/", 0, "")
		var builder batch.Builder
		builder.Add(0, nil, make([]byte, 4*mib))
		for b := builder.Build(); s.Size() < 3*TailBytes; b.SetBaseOffset(s.End()) {
			if err := s.Append([][]byte{b}, 1<<40); err != nil {
				t.Fatal(err)
			}
		}
		e, stop := NewEvictor(), make(chan struct{})
		go e.Run(stop)
		test(e, s)
		synctest.Wait()
		close(stop)
	})
	return d.evicted / mib
}

func TestOnlyAHeavyLoadThatNobodyAwaitsIsEvicted(t *testing.T) {
	const written, none = 3 * TailBytes, -1
	for name, c := range map[string]struct {
		mibPerSecond, lag, wantMiB int64
	}{
		"a heavy load":             {500, none, 1024},
		"a modest load":            {50, none, 0},
		"a reader that keeps up":   {500, 64 * mib, 1024},
		"a reader beyond the tail": {500, TailBytes + 64*mib, 0},
	} {
		got := withSegment(t, &disk{resident: true}, func(e *Evictor, s *segment.Segment) {
			var readers Readers
			for at := int64(0); at < written; at += segment.StretchBytes {
				if c.lag != none {
					e.Read(s, max(at-c.lag, 0), mib, &readers)
				}
				e.Read(s, at, mib, &readers) // A follower, which must not hide a slower reader.
				e.Written(s.Stretch(at, segment.StretchBytes), &readers)
				time.Sleep(time.Duration(segment.StretchBytes/mib) * time.Second / time.Duration(c.mibPerSecond))
			}
		})
		if got != c.wantMiB {
			t.Errorf("%s: %d MiB were evicted, want %d", name, got, c.wantMiB)
		}
	}
}

func TestAReaderEvictsOnlyWhatItHasFetchedFromTheDisk(t *testing.T) {
	for resident, wantMiB := range map[bool]int64{true: 0, false: 1024 - ColdBytes/mib} {
		d := &disk{resident: resident}
		got := withSegment(t, d, func(e *Evictor, s *segment.Segment) {
			var readers Readers
			for at := int64(0); at < 1024*mib; at += mib {
				e.Read(s, at, mib, &readers)
				time.Sleep(time.Millisecond)
			}
		})
		if got != wantMiB {
			t.Errorf("resident %v: %d MiB were evicted, want %d", resident, got, wantMiB)
		}
		if most := int(1024*time.Millisecond/warmTime) + 1; resident && d.probes > most {
			t.Errorf("a reader from memory caused %d probes, want at most %d", d.probes, most)
		}
	}
}
