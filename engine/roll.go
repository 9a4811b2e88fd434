package engine

import (
	"math/rand/v2"
	"time"

	"github.com/millrace-broker/millrace/engine/internal/producers"
	"github.com/millrace-broker/millrace/segment"
	"github.com/millrace-broker/millrace/segment/batch"
)

// makeRoom reports whether b can go in the active segment after pending bytes
// that are yet to be written. If there are none it rolls as needed, and b fits.
func (l *Log) makeRoom(b batch.Batch, pending int64, config *Config, now time.Time) (fits bool, err error) {
	due, err := l.rollDue(b, pending, config, now)
	if err != nil || !due || pending > 0 {
		return !due, l.dir.fault(err)
	}
	if b.LastOffset()-l.end <= segment.MaxSpan {
		return true, l.roll(l.end)
	}
	// A compacted leader has skipped more offsets than a segment can span.
	// Recovery would take the gap for lost data, unless what precedes it is flushed.
	base := b.BaseOffset()
	if b.Magic() < 2 {
		base = b.LastOffset() - segment.MaxSpan // A wrapper does not tell where it begins.
	}
	if err := l.roll(base); err != nil {
		return false, err
	}
	return true, l.flushRolled()
}

func (l *Log) rollDue(b batch.Batch, pending int64, config *Config, now time.Time) (bool, error) {
	active := l.active()
	size := active.Size()
	switch {
	case b.LastOffset()-active.Base() > segment.MaxSpan:
		return true, nil
	case size+pending == 0:
		return false, nil
	case size+pending+int64(b.Size()) > config.maxSegmentBytes(), active.IndexesFull(config.SegmentIndexBytes):
		return true, nil
	case size == 0:
		return false, nil
	}
	firstMs, err := active.FirstTimestamp()
	if err != nil {
		return isDamage(err), ignoreDamage(err)
	}
	if firstMs < 0 {
		return l.agedOut(config, now), nil
	}
	return b.MaxTimestamp()-firstMs > l.maxAge(config).Milliseconds(), nil
}

// ignoreDamage lets appends go on in a new segment when the old one cannot be read.
func ignoreDamage(err error) error {
	if isDamage(err) {
		return nil
	}
	return err
}

func (l *Log) maxAge(config *Config) time.Duration {
	age := config.SegmentAge
	if config.Compact && config.MaxCompactionLag > 0 {
		age = min(age, config.MaxCompactionLag)
	}
	return age - time.Duration(l.jitter*float64(min(config.SegmentJitter, age)))
}

func (l *Log) agedOut(config *Config, now time.Time) bool {
	return now.Sub(l.activeSince) > l.maxAge(config)
}

// rollIfAged closes a segment that has outlived its time although nothing is being appended.
func (l *Log) rollIfAged(now time.Time) error {
	l.appendMu.Lock()
	defer l.appendMu.Unlock()
	if l.active().Size() == 0 || !l.agedOut(l.config.Load(), now) {
		return nil
	}
	return l.roll(l.end)
}

// roll starts a new segment. The old one is synced in the background.
func (l *Log) roll(base int64) error {
	old := l.active()
	if err := old.Seal(); err != nil {
		return l.dir.fault(err)
	}
	l.addAbortFlag(old)
	fresh := segment.New(l.dir.fs, l.path, base, "")
	if err := fresh.Create(); err != nil {
		return l.dir.fault(err)
	}
	rolled := rolledSegment{segment: old, next: base, snapshot: producers.EncodeSnapshot(l.producers.Snapshot())}
	l.jitter, l.changed = rand.Float64(), true
	l.mu.Lock()
	l.segments = append(l.segments, fresh)
	l.end = base
	l.rolled, l.namesDirty = append(l.rolled, rolled), true
	l.mu.Unlock()
	l.dir.flushSoon()
	return nil
}
