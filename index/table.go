// Package index holds the three indexes of a segment, in Kafka's formats: from
// offset to byte position, from time to offset, and of aborted transactions.
//
// Each is a file of fixed-size entries in rising order. The newest entries stay
// in memory and are written in runs; the rest are searched through a read-only
// mapping. Adding an entry therefore cannot fail, and nothing is promised to
// survive a crash before Write and a sync. An index can always be rebuilt from
// the log.
//
// One goroutine at a time may change an index. Look-ups may run beside Add and
// Write, but not beside Truncate, Clear, Replace or Close.
package index

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math/bits"
	"os"
	"sort"
	"sync"

	"github.com/millrace-broker/millrace/internal/vfs"
)

// ErrCorrupt means that an index file cannot be right and must be rebuilt.
var ErrCorrupt = errors.New("corrupt index")

const (
	// runLength is how many entries gather in memory before a write is due.
	runLength  = 128
	minMapping = 64 << 10
	// searchedAtOnce is the size of a page.
	searchedAtOnce = 4 << 10
)

var be = binary.BigEndian

// table is a file of fixed-size entries, followed by some that are in memory.
type table struct {
	cache     *vfs.Cache
	handle    *vfs.Handle
	entrySize int
	base      int64 // The segment's base offset.
	exists    bool

	mu      sync.Mutex // Never held during I/O. The one writer reads without it.
	written int
	tail    []byte
}

func (t *table) init(cache *vfs.Cache, path string, base int64, entrySize int) {
	t.cache, t.handle, t.base, t.entrySize = cache, cache.Handle(path), base, entrySize
}

// Handle returns the index's file, or nil while it has none.
func (t *table) Handle() *vfs.Handle {
	if !t.exists {
		return nil
	}
	return t.handle
}

// Moved records that the index's file has, or is to have, a new name.
func (t *table) Moved(path string) { t.handle.Moved(path) }

// Len returns the number of entries. It is for the writer.
func (t *table) Len() int { return t.written + len(t.tail)/t.entrySize }

// Due reports whether enough entries have gathered to be worth a Write.
func (t *table) Due() bool { return len(t.tail) >= runLength*t.entrySize }

// Create gives the index an empty file, in place of any it had.
func (t *table) Create() error {
	t.keep(0)
	err := vfs.WriteFile(t.cache, t.handle.Path(), nil)
	t.exists = err == nil
	return err
}

// Clear empties the index and removes its file.
func (t *table) Clear() error {
	t.keep(0)
	t.letGo()
	return vfs.RemoveIfPresent(t.cache, t.handle.Path())
}

// letGo forgets the file, and any descriptor or mapping of it.
func (t *table) letGo() {
	t.handle.Close()
	t.handle, t.exists = t.cache.Handle(t.handle.Path()), false
}

// replace gives the index other entries, and its file too in one durable step. If that fails they are in memory.
func (t *table) replace(entries []byte) error {
	t.letGo()
	t.mu.Lock()
	t.written, t.tail = 0, entries
	t.mu.Unlock()
	if err := vfs.ReplaceFile(t.cache, t.handle.Path(), entries); err != nil {
		return errors.Join(err, vfs.RemoveIfPresent(t.cache, t.handle.Path())) // The next start must not believe it.
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	t.exists, t.written, t.tail = true, t.Len(), nil
	return nil
}

// Write moves the entries in memory to the file. After a failure they are still
// in memory, and Write may be called again.
func (t *table) Write() error {
	if len(t.tail) == 0 {
		return nil
	}
	existed := t.exists
	if !existed {
		if err := vfs.WriteFile(t.cache, t.handle.Path(), nil); err != nil {
			return err
		}
		t.exists = true
	}
	err := t.handle.Borrow(func(f vfs.File) error {
		_, err := f.WriteAt(t.tail, int64(t.written*t.entrySize))
		return err
	})
	if existed && errors.Is(err, fs.ErrNotExist) {
		// Somebody has removed the file. What it held reads as zeros, which mislead no look-up, until it is rebuilt.
		t.exists = false
		return t.Write()
	}
	if err != nil {
		return err
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	t.written, t.tail = t.Len(), t.tail[:0]
	return nil
}

// Seal is Write for an index that is not expected to grow again.
func (t *table) Seal() error {
	if err := t.Write(); err != nil {
		return err
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	t.tail = nil
	return nil
}

// Close releases the file without writing to it.
func (t *table) Close() { t.handle.Close() }

// load adopts the file and returns its last two entries, or as many as it has.
func (t *table) load(buffer []byte) (last []byte, err error) {
	err = vfs.With(t.cache, t.handle.Path(), os.O_RDONLY, func(f vfs.File) error {
		info, err := f.Stat()
		if err != nil {
			return err
		}
		if info.Size%int64(t.entrySize) != 0 {
			return t.corrupt("its size is not a whole number of entries")
		}
		t.exists, t.written = true, int(info.Size)/t.entrySize
		last = buffer[:min(t.written, 2)*t.entrySize]
		_, err = f.ReadAt(last, info.Size-int64(len(last)))
		return err
	})
	if errors.Is(err, fs.ErrNotExist) {
		err = t.corrupt("it is missing")
	}
	return last, err
}

// loadFirst adopts the file's first n entries, whatever follows them, and returns the last of them.
func (t *table) loadFirst(n int) (last []byte, err error) {
	t.exists, t.written = n > 0, n
	return t.LastWritten()
}

// LastWritten returns the last entry that has been written to the file, or nil if there is none.
func (t *table) LastWritten() ([]byte, error) {
	if t.written == 0 {
		return nil, nil
	}
	return t.entryAt(t.written - 1)
}

// entryAt reads one of the entries that have been written.
func (t *table) entryAt(i int) ([]byte, error) {
	entry := make([]byte, t.entrySize)
	err := t.handle.Borrow(func(f vfs.File) error {
		_, err := f.ReadAt(entry, int64(i*t.entrySize))
		return err
	})
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, io.EOF) {
		return nil, t.corrupt("it lacks entries that were written")
	}
	return entry, err
}

// CutFile drops what the file holds beyond the index's entries. It makes an empty file if there is none.
func (t *table) CutFile() error {
	if !t.exists {
		return t.Create()
	}
	return t.handle.Truncate(int64(t.written * t.entrySize))
}

func (t *table) corrupt(why string) error {
	return fmt.Errorf("%w %s: %s", ErrCorrupt, t.handle.Path(), why)
}

func (t *table) add(entry []byte) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.tail = append(t.tail, entry...)
}

// key says where in an entry its sort key is.
type key struct{ at, size int }

func (k key) of(entry []byte) int64 {
	if k.size == 4 {
		return int64(int32(be.Uint32(entry[k.at:])))
	}
	return int64(be.Uint64(entry[k.at:]))
}

// floor returns how many entries have a key of at most target, and copies the
// last of them into entry.
func (t *table) floor(k key, target int64, entry []byte) (n int, err error) {
	search := func(entries []byte) int {
		n := sort.Search(len(entries)/t.entrySize, func(i int) bool { return k.of(entries[i*t.entrySize:]) > target })
		if n > 0 {
			copy(entry, entries[(n-1)*t.entrySize:])
		}
		return n
	}
	t.mu.Lock()
	written, inTail := t.written, 0
	if len(t.tail) > 0 && k.of(t.tail) <= target {
		inTail = search(t.tail)
	}
	t.mu.Unlock()
	if inTail > 0 || written == 0 {
		return written + inTail, nil
	}
	err = t.view(written, func(view vfs.View) error {
		// It halves the entries until they span two pages at most, so that only those it looks at are read from the disk.
		low, high := 0, written
		for (high-low)*t.entrySize > searchedAtOnce {
			middle := (low + high) / 2
			probe, err := t.slice(&view, middle, middle+1)
			if err != nil {
				return err
			}
			if k.of(probe) > target {
				high = middle
			} else {
				low = middle
			}
		}
		rest, err := t.slice(&view, low, high)
		n = low + search(rest)
		return err
	})
	return n, err
}

// slice returns the entries in [from, to).
func (t *table) slice(view *vfs.View, from, to int) ([]byte, error) {
	return view.Slice(int64(from*t.entrySize), int64(to*t.entrySize))
}

// copyFrom copies as many entries as it readily can into buffer, starting with the ith.
func (t *table) copyFrom(i int, buffer []byte) (n int, err error) {
	t.mu.Lock()
	written := t.written
	if i >= written {
		defer t.mu.Unlock()
		return copy(buffer, t.tail[min((i-written)*t.entrySize, len(t.tail)):]), nil
	}
	t.mu.Unlock()
	err = t.view(written, func(view vfs.View) error {
		entries, err := t.slice(&view, i, min(written, i+len(buffer)/t.entrySize))
		n = copy(buffer, entries)
		return err
	})
	return n, err
}

// view lends use the file's first n entries. A file that is missing, cut or unreadable gives ErrCorrupt.
func (t *table) view(n int, use func(vfs.View) error) error {
	m, err := t.mapping(n)
	if err == nil {
		defer m.Release()
		err = vfs.Guard(func() error { return use(m.View()) })
	}
	if err == nil || vfs.IsExhausted(err) || errors.Is(err, fs.ErrClosed) || errors.Is(err, ErrCorrupt) {
		return err
	}
	return t.corrupt(err.Error())
}

// mapping covers the first n entries, with room for the file to double.
func (t *table) mapping(n int) (*vfs.Mapping, error) {
	size := int64(n * t.entrySize)
	if m := t.handle.Mapped(0, size); m != nil {
		return m, nil
	}
	if _, err := t.entryAt(n - 1); err != nil { // A mapping would show zeros for what is cut from its last page.
		return nil, err
	}
	return t.handle.Map(0, max(int64(1)<<bits.Len64(uint64(size)), minMapping), 0)
}

// truncate drops the entries whose key is above target, and copies the last one left into entry.
func (t *table) truncate(k key, target int64, entry []byte) (n int, err error) {
	if n, err = t.floor(k, target, entry); err != nil {
		return 0, err
	}
	t.keep(n)
	if t.exists {
		err = t.handle.Truncate(int64(t.written * t.entrySize))
	}
	return n, err
}

func (t *table) keep(n int) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.written = min(t.written, n)
	t.tail = t.tail[:(n-t.written)*t.entrySize]
}
