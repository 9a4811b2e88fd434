package compact

import (
	"errors"
	"time"

	"github.com/millrace-broker/millrace/engine/internal/segments"
	"github.com/millrace-broker/millrace/internal/logdir"
	"github.com/millrace-broker/millrace/internal/vfs"
	"github.com/millrace-broker/millrace/segment"
	"github.com/millrace-broker/millrace/segment/batch"
)

const rewriteBufferSize = 256 << 10

// rewrite replaces a run of segments by one that holds what is to remain of them.
func (p *Pass) rewrite(group segments.List) error {
	for _, s := range group {
		if s.Size() > 0 {
			p.groupEnd = s.End()
		}
	}
	out := p.segments.Segment(group[0].Base(), logdir.CleanedStage)
	if err := out.Create(); err != nil {
		return err
	}
	if err := p.fill(out, group); err != nil {
		return errors.Join(err, out.Remove())
	}
	return p.log.Swap(out, group)
}

// fill writes the output and makes it durable.
func (p *Pass) fill(out *segment.Segment, group segments.List) error {
	buffer := make([]byte, 0, min(group.Size(), 2*rewriteBufferSize))
	var modified time.Time
	for _, s := range group {
		var err error
		if modified, err = s.ModTime(); err != nil {
			return err
		}
		p.legacyHorizonMs = modified.UnixMilli() + p.settings.DeleteRetention.Milliseconds()
		for b, err := range s.Batches(s.Base()) {
			if err == nil {
				buffer, err = p.copyBatch(out, buffer, b)
			}
			if err != nil {
				return err
			}
		}
	}
	if err := p.drain(out, buffer); err != nil {
		return err
	}
	if err := errors.Join(out.Seal(), p.segments.FS.SetModTime(out.Path(), modified)); err != nil {
		return err
	}
	c := vfs.Commit{FS: p.segments.FS}
	out.SyncIn(&c)
	c.SyncDir(p.segments.Dir())
	return c.Run()
}

func (p *Pass) copyBatch(out *segment.Segment, buffer []byte, b batch.Batch) ([]byte, error) {
	before, hadData := len(buffer), p.withData[b.ProducerID()]
	buffer, err := p.filter(buffer, b)
	if err != nil {
		return nil, err
	}
	// An abort stays in the index for as long as its marker, which outlasts its data. Without the
	// marker a consumer would skip that producer's later transactions too.
	if kept := batch.Batch(buffer[before:]); b.IsControl() && (hadData || b.BaseOffset() >= p.upTo) && len(kept) > 0 {
		if e, aborted := p.abortOf(b); aborted {
			out.AddAbort(e)
		}
	}
	if len(buffer) >= rewriteBufferSize {
		if err := p.drain(out, buffer); err != nil {
			return nil, err
		}
		buffer = buffer[:0]
	}
	return buffer, p.pay(len(b))
}

func (p *Pass) drain(out *segment.Segment, buffer []byte) error {
	if len(buffer) == 0 {
		return nil
	}
	if err := p.log.AdmitBytes(int64(len(buffer))); err != nil {
		return err
	}
	if err := out.Append([][]byte{buffer}, p.settings.IndexIntervalBytes); err != nil {
		return err
	}
	if w, due := out.NextWriteBack(); due {
		w.WriteBack()
	}
	return p.pay(len(buffer))
}
