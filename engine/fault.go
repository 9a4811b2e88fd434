package engine

import (
	"errors"
	"fmt"
	"slices"

	"github.com/millrace-broker/millrace/engine/internal/segments"
	"github.com/millrace-broker/millrace/internal/vfs"
	"github.com/millrace-broker/millrace/segment/batch"
)

func (d *directory) check() error {
	if err := d.failure.Load(); err != nil {
		return *err
	}
	return nil
}

// fault turns an error from the files into one of ours. Unless it is known to
// say nothing about the disk's health, the directory goes offline.
func (d *directory) fault(err error) error {
	switch {
	case err == nil:
		return nil
	case errors.Is(err, vfs.ErrSync):
		return d.fail(err)
	case errors.Is(err, ErrOffline), errors.Is(err, ErrClosed), errors.Is(err, ErrDiskFull), errors.Is(err, ErrCorruptLog),
		errors.Is(err, ErrStalled), vfs.IsExhausted(err):
		return err
	case vfs.IsFull(err):
		d.space.allowance.Store(0)
		return fmt.Errorf("%w: %w", ErrDiskFull, err)
	case segments.IsDamage(err), segments.IsUnreadable(err), isBadBatch(err): // Not wrapped, or the caller's own batch would get the blame.
		return fmt.Errorf("%w: %s; `millrace log verify` tells more", ErrCorruptLog, err.Error())
	}
	return d.fail(err)
}

func isBadBatch(err error) bool {
	return slices.ContainsFunc(
		[]error{batch.ErrCorrupt, batch.ErrInvalidRecord, batch.ErrTooLarge, batch.ErrUnsupportedCodec, batch.ErrPartial},
		func(kind error) bool { return errors.Is(err, kind) })
}

// fail takes the directory offline for the life of the engine.
func (d *directory) fail(cause error) error {
	err := fmt.Errorf("%w: log directory %s has failed: %w", ErrOffline, d.path, cause)
	if d.failure.CompareAndSwap(nil, &err) {
		d.logger.Error("taking a log directory offline", "error", cause)
		if notify := d.engine.opts.OnDirFailure; notify != nil {
			go notify(d.path, cause) // Nobody waits for it, since it may well call Close.
		}
	}
	return d.check()
}

func ignoreFull(err error) error {
	if errors.Is(err, ErrDiskFull) {
		return nil
	}
	return err
}
