package engine

import (
	"errors"
	"strconv"

	"github.com/millrace-broker/millrace/internal/logdir"
	"github.com/millrace-broker/millrace/internal/vfs"
)

// Shortfall says what a replica's log has lost from its end. It is zero if nothing is known to be lost.
// It outlasts restarts, until ClearShortfall.
type Shortfall struct {
	// HighWatermark is set if the log was found to end below it, although it had been checkpointed.
	HighWatermark int64
	// Replaced means that the log was made in place of one that is lost whole.
	Replaced bool
}

// Shortfall returns what the log has lost from its end.
func (l Replica) Shortfall() Shortfall {
	if s := l.shortfall.Load(); s != nil {
		return *s
	}
	return Shortfall{}
}

// MarkReplaced is for a log that has just been created. The mark is durable before the first record is.
func (l Replica) MarkReplaced() error {
	l.shortfall.Store(&Shortfall{Replaced: true})
	return l.dir.fault(vfs.WriteFile(l.dir.fs, l.local.Segments.File(logdir.ShortFile), nil))
}

// ClearShortfall is for a log that has caught up with its leader, or has been chosen to lead as it is.
func (l Replica) ClearShortfall() error {
	if l.shortfall.Load() == nil {
		return nil
	}
	if err := l.Sync(l.Bounds().End); err != nil { // Or a power cut could leave it short, and not marked.
		return err
	}
	return l.inTurn(func() error { // Which keeps the directory from being renamed.
		if err := l.check(); err != nil {
			return err
		}
		set := l.local.Segments
		if err := errors.Join(vfs.RemoveIfPresent(set.FS, set.File(logdir.ShortFile)), set.SyncDir()); err != nil {
			return l.dir.fault(err)
		}
		l.shortfall.Store(nil)
		return nil
	})
}

// loadShortfall comes before the checkpoints are lowered to what was found.
func (l *Log) loadShortfall(marked bool, checkpointed int64) error {
	var s Shortfall
	if marked {
		text, err := logdir.ReadText(l.dir.fs, l.local.Segments.File(logdir.ShortFile))
		if err != nil {
			return err
		}
		mark, err := strconv.ParseInt(string(text), 10, 64)
		s = Shortfall{HighWatermark: max(mark, 0), Replaced: err != nil}
		l.shortfall.Store(&s)
	}
	if l.end >= checkpointed {
		return nil
	}
	l.local.Logger.Error("a log has lost committed records from its end", "end", l.end, "high_watermark", checkpointed)
	if s.Replaced || !l.dir.engine.opts.Replicated {
		return nil
	}
	return ignoreFull(l.setShortfall(Shortfall{HighWatermark: max(s.HighWatermark, checkpointed)}))
}

func (l *Log) setShortfall(s Shortfall) error {
	if s == (Shortfall{}) {
		return nil
	}
	var text []byte
	if !s.Replaced {
		text = strconv.AppendInt(nil, s.HighWatermark, 10)
	}
	l.shortfall.Store(&s)
	return l.dir.fault(vfs.ReplaceFile(l.dir.fs, l.local.Segments.File(logdir.ShortFile), text))
}
