// Package rivals times package recordlog beside tidwall/wal and Pebble. It is a module of its own,
// so that Millrace does not depend on them.
package rivals

import (
	"fmt"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"testing"
)

// store is a log of values, with its library's default settings.
type store interface {
	// append returns once the value is on the disk. It is called from many goroutines.
	append(value []byte) error
	// replay visits every value in order. The caller may keep them.
	replay(visit func(value []byte)) error
	Close() error
}

var sides = []struct {
	name string
	open func(dir string) (store, error)
}{{"millrace", openMillrace}, {"wal", openWAL}, {"pebble", openPebble}}

var sizes = []int{100, 100_000}

func check(b *testing.B, err error) {
	b.Helper()
	if err != nil {
		b.Fatal(err)
	}
}

// noise does not compress, so that all sides store the same bytes.
var noise = func() []byte {
	data := make([]byte, 4<<20)
	_, _ = rand.NewChaCha8([32]byte{}).Read(data)
	return data
}()

func value(i int64, size int) []byte {
	return noise[i*int64(size)%int64(len(noise)-size):][:size]
}

func BenchmarkAppend(b *testing.B) {
	for _, size := range sizes {
		for _, writers := range []int{1, 64} {
			for _, side := range sides {
				b.Run(fmt.Sprintf("bytes=%d/writers=%d/side=%s", size, writers, side.name), func(b *testing.B) {
					s, err := side.open(b.TempDir())
					check(b, err)
					b.SetBytes(int64(size))
					b.ResetTimer()
					appendAll(b, s, writers, size, int64(b.N))
					b.StopTimer()
					check(b, s.Close())
				})
			}
		}
	}
}

func appendAll(b *testing.B, s store, writers, size int, n int64) {
	b.Helper()
	var taken atomic.Int64
	var running sync.WaitGroup
	for range writers {
		running.Go(func() {
			for i := taken.Add(1); i <= n; i = taken.Add(1) {
				if err := s.append(value(i, size)); err != nil {
					b.Error(err)
					return
				}
			}
		})
	}
	running.Wait()
}

// BenchmarkReplay reads back, from the page cache, what 64 writers have appended one record at a time.
func BenchmarkReplay(b *testing.B) {
	for _, size := range sizes {
		for _, side := range sides {
			b.Run(fmt.Sprintf("bytes=%d/side=%s", size, side.name), func(b *testing.B) {
				dir, n := b.TempDir(), min(500_000, 256<<20/size)
				s, err := side.open(dir)
				check(b, err)
				appendAll(b, s, 64, size, int64(n))
				check(b, s.Close())
				s, err = side.open(dir)
				check(b, err)
				replay := func() {
					bytes := 0
					check(b, s.replay(func(value []byte) { bytes += len(value) }))
					if bytes != n*size {
						b.Fatalf("read %d bytes of %d", bytes, n*size)
					}
				}
				replay()
				b.SetBytes(int64(n * size))
				for b.Loop() {
					replay()
				}
				check(b, s.Close())
			})
		}
	}
}
