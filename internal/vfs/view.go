package vfs

import (
	"sync/atomic"
	"time"
)

// A goroutine that takes a page fault keeps its processor, and the next garbage collection stops the whole
// process until the disk has answered. One that waits in a system call holds up nobody. So a mapped page is
// touched only after the kernel has been asked to bring it in, within the last second. The kernel keeps a page
// that is mapped and was used so lately, unless it is dropping the program's own code as well.

const (
	pageBytes    = 4096 // Larger pages are multiples of it.
	pagesPerWord = 32
	aheadBytes   = 64 << 10 // What Linux maps around a page in any case.
)

var processStart = time.Now()

// period numbers the seconds.
type period uint32

func currentPeriod() period { return period(time.Since(processStart) / time.Second) }

// loadedPages has a word for each pagesPerWord of a mapping: a period, and a bit for each page loaded in it.
type loadedPages []atomic.Uint64

func newLoadedPages(bytes int64) loadedPages {
	return make(loadedPages, bytes/pageBytes/pagesPerWord+1)
}

func (l loadedPages) has(page int64, now period) bool {
	word := l[page/pagesPerWord].Load()
	return period(word>>pagesPerWord) == now && word&(1<<(page%pagesPerWord)) != 0
}

// add may lose a page that is added at the same time, which is then loaded again.
func (l loadedPages) add(page int64, now period) {
	slot := &l[page/pagesPerWord]
	word := slot.Load()
	if period(word>>pagesPerWord) != now {
		word = uint64(now) << pagesPerWord
	}
	slot.Store(word | 1<<(page%pagesPerWord))
}

// View reads a mapping for a moment, such as one look-up. One goroutine uses it.
type View struct {
	m   *Mapping
	now period
	// aheadTo is how far into the file pages may be loaded that nobody has asked for yet.
	aheadTo int64
}

// View reads the clock, so that its slices need not. A nil mapping gives a view that covers nothing.
func (m *Mapping) View() View { return m.ViewAhead(0) }

// ViewAhead is View for reading forwards in a file of at least this size. One system call then serves many pages.
func (m *Mapping) ViewAhead(size int64) View {
	if m == nil {
		return View{}
	}
	return View{m: m, now: currentPeriod(), aheadTo: min(size, m.end)}
}

// Covers reports whether [start, end) of the file is mapped.
func (v *View) Covers(start, end int64) bool { return v.m != nil && v.m.Covers(start, end) }

// Slice returns [start, end) of the file, once it is in memory. Touch it at once, and under [Guard].
func (v *View) Slice(start, end int64) ([]byte, error) {
	start, end = start-v.m.start, end-v.m.start
	for page := start / pageBytes; page*pageBytes < end; page++ {
		if !v.m.loaded.has(page, v.now) {
			// The pages ahead may be cut off or unreadable, which is not this slice's concern.
			ahead := min(page*pageBytes+aheadBytes, v.aheadTo-v.m.start)
			if ahead > end && v.load(page, ahead) == nil {
				break
			}
			if err := v.load(page, end); err != nil {
				return nil, err
			}
			break
		}
	}
	return v.m.region.Slice(start, end-start), nil
}

func (v *View) load(first, end int64) error {
	if err := v.m.region.Load(first*pageBytes, end-first*pageBytes); err != nil {
		return err
	}
	v.now = currentPeriod() // That may have taken any time.
	for page := first; page*pageBytes < end; page++ {
		v.m.loaded.add(page, v.now)
	}
	return nil
}
