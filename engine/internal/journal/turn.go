package journal

import (
	"maps"
	"slices"
)

// switchIfDueLocked lets the other file take over, or tries again to free that one.
func (j *Journal[Log]) switchIfDueLocked() {
	due := j.switchWanted || j.active.position >= j.opts.FileBytes
	if !due || j.idle == nil || j.idle.position > 0 && !j.switchWanted {
		return
	}
	j.settleLocked()
	if j.closed {
		return
	}
	j.switchWanted = false
	full := j.idle
	if full.position == 0 {
		if j.active.position == 0 {
			return // There is nothing in either.
		}
		full, j.active = j.active, j.idle
		j.active.generation = full.generation + 1
	}
	j.idle = nil
	j.workers.Go(func() { j.free(full) })
}

func (j *Journal[Log]) free(f *file[Log]) {
	j.failUnlessHarmless(f.conclude())
	if j.opts.Sync(slices.Collect(maps.Keys(f.logs))) == nil {
		j.failUnlessHarmless(f.rewind())
	}
	j.mu.Lock()
	defer j.mu.Unlock()
	j.idle = f
	j.work.Signal()
}

func (j *Journal[Log]) failUnlessHarmless(err error) {
	if err != nil && !isHarmless(err) {
		j.fail(err)
	}
}
