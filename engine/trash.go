package engine

import (
	"context"
	"errors"
	"slices"
	"time"
)

type trash struct {
	path string
	due  time.Time
}

func (d *directory) eraseLater(delay time.Duration, paths ...string) {
	due := time.Now().Add(delay)
	d.mu.Lock()
	for _, path := range paths {
		d.trash = append(d.trash, trash{path: path, due: due})
	}
	d.mu.Unlock()
	if delay <= 0 || d.isFull() {
		d.reapSoon()
	}
}

// takeTrash returns the paths that are due, or all of them if the disk is full.
func (d *directory) takeTrash(now time.Time) (paths []string) {
	full := d.isFull()
	d.mu.Lock()
	defer d.mu.Unlock()
	d.trash = slices.DeleteFunc(d.trash, func(t trash) bool {
		due := full || !t.due.After(now)
		if due {
			paths = append(paths, t.path)
		}
		return due
	})
	return paths
}

// reap erases what is due. On a full disk it frees all that it can.
func (d *directory) reap(ctx context.Context, now time.Time) error {
	if _, _, err := d.measureSpace(0); err != nil {
		return err
	}
	var errs []error
	if d.isFull() { // Whoever deletes records or lowers a retention now cannot wait for the next round.
		errs = append(errs, ignoreFull(d.enforceRetention(ctx, now)))
	}
	for _, path := range d.takeTrash(now) {
		if ctx.Err() != nil {
			return nil // The next start finds the rest by name.
		}
		if err := d.fs.RemoveAll(path); err != nil {
			d.eraseLater(reapInterval, path)
			errs = append(errs, d.fault(err))
		}
	}
	if d.isFull() {
		for _, l := range d.logList() {
			errs = append(errs, l.releaseReservation())
		}
	}
	return errors.Join(errors.Join(errs...), d.keepBallast())
}
