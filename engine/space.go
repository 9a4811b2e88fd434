package engine

import (
	"fmt"
	"sync/atomic"
)

// spaceClaim is how far into a disk's reserve a writer may go.
type spaceClaim int

const (
	claimProducer   spaceClaim = iota // Not at all.
	claimBackground                   // Half way: followers and compaction.
	claimInternal                     // All the way: markers and committed offsets.
)

const (
	maxDefaultReserve = 1 << 30
	maxAllowance      = 64 << 20
	blockSize         = 4096
)

// space keeps a disk from filling up without asking it on every append.
type space struct {
	// allowance is what may be written before the disk is asked again.
	allowance atomic.Int64
	full      atomic.Bool
	// mayCompress keeps segments from reserving space, which would turn that off.
	mayCompress atomic.Bool
}

func (d *directory) isFull() bool { return d.space.full.Load() }

// admit fails with ErrDiskFull if writing n bytes would go beyond the claim.
func (d *directory) admit(n int64, claim spaceClaim) error {
	if d.space.allowance.Add(-max(n, blockSize)) >= 0 {
		return nil
	}
	usable, reserve, err := d.measureSpace(n)
	if err != nil {
		return err
	}
	if floor := reserve - reserve*int64(claim)/int64(claimInternal); usable-n < floor {
		return fmt.Errorf("%w: %s has %d bytes left, and keeps %d in reserve", ErrDiskFull, d.path, usable, floor)
	}
	return nil
}

// canSpare reports whether n bytes can be set aside for appends that may never come.
func (d *directory) canSpare(n int64) bool {
	if d.space.allowance.Add(-n) >= 0 {
		return true
	}
	usable, reserve, err := d.measureSpace(0)
	if err != nil || usable-reserve < 8*n {
		return false
	}
	d.space.allowance.Add(-n)
	return true
}

// canReserve reports whether a segment should set n bytes aside.
func (d *directory) canReserve(n int64) bool { return !d.space.mayCompress.Load() && d.canSpare(n) }

// measureSpace asks the disk and renews the allowance, less n bytes that are about to be written.
func (d *directory) measureSpace(n int64) (usable, reserve int64, err error) {
	s, err := d.fs.Space(d.path)
	if err != nil {
		return 0, 0, d.fault(err)
	}
	d.space.mayCompress.Store(s.MayCompress)
	if reserve = max(d.engine.opts.ReserveBytes, 0); d.engine.opts.ReserveBytes == 0 {
		reserve = min(s.TotalBytes/20, maxDefaultReserve)
	}
	if s.TotalBytes == 0 {
		s.UsableBytes = reserve + n + 4*maxAllowance // Some file systems do not say; a write will tell.
	}
	// Others write to the disk too, so only part of the room is counted on.
	room := s.UsableBytes - reserve - n
	d.space.allowance.Store(min(room/4, maxAllowance))
	// It counts as full until there is real room, so the log does not flap with every batch size.
	if room < 0 && !d.space.full.Swap(true) {
		d.logger.Warn("the disk is full; refusing produce requests until space returns", "usable", s.UsableBytes, "reserve", reserve)
		d.reapSoon()
	} else if room > min(reserve, maxAllowance)/4 && d.space.full.Swap(false) {
		d.logger.Info("the disk has room again", "usable", s.UsableBytes)
	}
	return s.UsableBytes, reserve, nil
}

// keepBallast sets the ballast aside, as far as there is room for it.
func (d *directory) keepBallast() error {
	s, err := d.fs.Space(d.path)
	if err == nil {
		d.lock.Ballast.Keep(s)
	}
	return d.fault(err)
}

// releaseReservation gives back the space that the active segment has set aside.
func (l *Log) releaseReservation() error {
	l.appendMu.Lock()
	defer l.appendMu.Unlock()
	if l.check() != nil {
		return nil
	}
	return l.dir.fault(l.active().Unreserve())
}
