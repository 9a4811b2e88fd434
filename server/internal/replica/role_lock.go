package replica

import (
	"sync"
	"sync/atomic"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/millrace-broker/millrace/engine"
	"github.com/millrace-broker/millrace/internal/sched"
)

// errStalled is what a suspended partition answers.
var errStalled error = stalledError{}

type stalledError struct{}

func (stalledError) Error() string   { return "the partition's log directory is stalled" }
func (stalledError) Unwrap() []error { return []error{engine.ErrStalled, kerr.KafkaStorageError} }

// roleLock is a read-write lock whose holders may wait for a disk. When that stalls, the lock is suspended:
// those who hold it keep it, and those who wait for it or come later get errStalled.
type roleLock struct {
	rw        sync.RWMutex
	suspended atomic.Bool

	mu        sync.Mutex    // a leaf; guards the fields below
	stalls    int           // how many have suspended it; a log that is being moved has two directories
	interrupt chan struct{} // closed while it is suspended; made when first needed
}

// RLock takes the lock shared.
func (l *roleLock) RLock() error {
	if l.TryRLock() {
		return nil
	}
	return acquire(l.rw.RLocker(), l.interruption())
}

// Lock takes the lock alone.
func (l *roleLock) Lock() error {
	if !l.suspended.Load() && l.rw.TryLock() {
		return nil
	}
	return acquire(&l.rw, l.interruption())
}

func (l *roleLock) TryRLock() bool { return !l.suspended.Load() && l.rw.TryRLock() }
func (l *roleLock) RUnlock()       { l.rw.RUnlock() }
func (l *roleLock) Unlock()        { l.rw.Unlock() }

// acquire waits for a lock until interrupt is closed.
func acquire(lock sync.Locker, interrupt <-chan struct{}) error {
	if sched.IsClosed(interrupt) {
		return errStalled
	}
	handOver := make(chan struct{})
	go func() {
		lock.Lock()
		select {
		case handOver <- struct{}{}:
		case <-interrupt:
			lock.Unlock()
		}
	}()
	select {
	case <-handOver:
		return nil
	case <-interrupt:
		return errStalled
	}
}

// interruption returns a channel that is closed once the lock is suspended.
func (l *roleLock) interruption() <-chan struct{} {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.interruptLocked()
}

func (l *roleLock) interruptLocked() chan struct{} {
	if l.interrupt == nil {
		l.interrupt = make(chan struct{})
	}
	return l.interrupt
}

func (l *roleLock) suspend() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.stalls++
	if !l.suspended.Swap(true) {
		close(l.interruptLocked())
	}
}

// resume undoes one suspend. If that is the last, it first waits for the holders and runs reset in their
// place, so a holder that still finds the lock suspended knows that reset will follow it.
// It fails, and undoes nothing, if interrupt is closed meanwhile.
func (l *roleLock) resume(interrupt <-chan struct{}, reset func()) error {
	if l.dropStall(false) {
		return nil
	}
	if err := acquire(&l.rw, interrupt); err != nil {
		return err
	}
	defer l.rw.Unlock()
	reset()
	l.dropStall(true)
	return nil
}

// dropStall reports whether it did.
func (l *roleLock) dropStall(evenLast bool) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.stalls == 1 && !evenLast {
		return false
	}
	l.stalls--
	if l.stalls == 0 {
		l.interrupt = nil
		l.suspended.Store(false)
	}
	return true
}
