package journal

import (
	"errors"
	"runtime"
	"syscall"
	"time"

	"github.com/millrace-broker/millrace/internal/vfs"
)

// overrun is how many times its size a file may reach while the logs of the other are being synced.
const overrun = 4

// run starts the writes. On a fast disk it makes them too.
func (j *Journal[Log]) run() {
	j.mu.Lock()
	defer j.mu.Unlock()
	for {
		j.switchIfDueLocked()
		switch {
		case j.started < j.wanted:
			j.awaitSlotLocked()
			j.gatherLocked()
			j.writeNextLocked()
		case j.closed:
			return
		default:
			j.work.Wait()
		}
	}
}

// awaitSlotLocked spreads the writes that overlap, so that an entry never waits long for the next.
func (j *Journal[Log]) awaitSlotLocked() {
	if j.started-j.done >= maxWrites {
		j.awaitLocked(j.done + 1)
	}
	if j.done < j.started {
		pause := j.pace.untilNext()
		j.mu.Unlock()
		time.Sleep(pause)
		j.mu.Lock()
	}
}

// gatherLocked lets the goroutines that are ready go first, for as long as they bring entries.
// A write costs far more CPU than an entry, and would keep them from this processor meanwhile.
func (j *Journal[Log]) gatherLocked() {
	const rounds = 4
	for range rounds {
		before := len(j.next.receipts)
		j.mu.Unlock()
		runtime.Gosched()
		j.mu.Lock()
		if len(j.next.receipts) == before {
			return
		}
	}
}

// settleLocked waits for the writes under way. The next frame then takes the place of any that failed.
func (j *Journal[Log]) settleLocked() {
	j.awaitLocked(j.started)
	j.active.position, j.pace.stumbled = j.active.confirmed, false
}

func (j *Journal[Log]) writeNextLocked() {
	file := j.active
	// A file's first frame tells a reader the generation, so no other overtakes it.
	overlap := j.pace.overlaps() && file.confirmed > 0 && file.reaches(file.position+j.next.length())
	if !overlap {
		j.settleLocked()
	}
	f := j.takeLocked()
	f.position, f.known = file.position, file.extent
	file.position += f.length()
	refused := j.failed || f.position >= overrun*j.opts.FileBytes
	if overlap && !refused {
		j.pace.begun = time.Now()
		j.workers.Go(func() { j.write(f) })
		return
	}
	j.mu.Unlock()
	defer j.mu.Lock()
	if refused {
		j.finish(f, errNoRoom, 0)
	} else {
		j.write(f)
	}
}

func (j *Journal[Log]) takeLocked() *frame[Log] {
	f := j.next
	if n := len(j.spare); n > 0 {
		j.next, j.spare = j.spare[n-1], j.spare[:n-1]
	} else {
		j.next = &frame[Log]{}
	}
	j.started++
	f.number = j.started
	return f
}

// length is what a frame takes of its file.
func (f *frame[Log]) length() int64 { return int64(wholeBlocks(len(f.data))) }

func (j *Journal[Log]) write(f *frame[Log]) {
	file := j.active
	if end := f.position + f.length(); end >= f.known.size { // Then no other write is under way.
		if err := file.grow(end, &j.opts); err != nil {
			j.finish(f, err, 0)
			return
		}
		f.known.size = file.size
	}
	began := time.Now()
	sealFrame(f.data, file.generation, f.known)
	f.buffers[0] = f.data[:f.length()]
	clear(f.buffers[0][len(f.data):])
	if f.position == 0 {
		file.firstBlock = append(file.firstBlock[:0], f.data[:vfs.BlockSize]...)
	}
	err := file.handle.WriteSyncedAt(f.buffers[:], f.position)
	j.finish(f, err, time.Since(began))
}

// finish reports a frame's outcome after those of the frames before it.
func (j *Journal[Log]) finish(f *frame[Log], err error, took time.Duration) {
	file := j.active
	j.mu.Lock()
	j.awaitLocked(f.number - 1)
	if err == nil && f.position != file.confirmed {
		err = errNoRoom // It follows a frame that failed, and will be overwritten with it.
	}
	if err == nil {
		file.confirmed += f.length()
		j.pace.observe(took)
	} else {
		j.pace.stumbled = true
	}
	j.mu.Unlock()

	switch {
	case err == nil:
		for _, r := range f.receipts {
			file.logs[r.Log] = struct{}{}
		}
		j.opts.Written(f.receipts, took)
	case isHarmless(err):
		j.opts.Unwritten(f.receipts)
		j.Checkpoint()
	default:
		j.fail(err)
	}
	clear(f.receipts)
	f.data, f.receipts = f.data[:0], f.receipts[:0]

	j.mu.Lock()
	defer j.mu.Unlock()
	if len(j.spare) == 0 || cap(f.data) <= maxFrameSize/maxWrites {
		j.spare = append(j.spare, f)
	}
	j.done++
	j.finished.Broadcast()
}

// isHarmless reports whether err says nothing of the disk's health.
func isHarmless(err error) bool {
	unaligned := errors.Is(err, syscall.EINVAL) // The file system wants larger blocks for direct writes.
	return errors.Is(err, errNoRoom) || vfs.IsFull(err) || vfs.IsExhausted(err) || unaligned
}

func (j *Journal[Log]) fail(err error) {
	j.opts.Failed(err)
	j.mu.Lock()
	defer j.mu.Unlock()
	j.closed, j.failed = true, true
}
