package engine

import (
	"errors"
	"slices"
	"time"

	"github.com/millrace-broker/millrace/internal/logdir"
	"github.com/millrace-broker/millrace/segment"
	"github.com/millrace-broker/millrace/segment/batch"
)

const rewriteBufferSize = 256 << 10

// rewrite replaces a run of segments by one that holds what is to remain of them.
func (p *pass) rewrite(group []*segment.Segment) error {
	for _, s := range group {
		if s.Size() > 0 {
			p.groupEnd = s.End()
		}
	}
	out := segment.New(p.dir.fs, p.path, group[0].Base(), logdir.CleanedStage)
	if err := out.Create(); err != nil {
		return err
	}
	if err := p.fill(out, group); err != nil {
		return errors.Join(err, out.Remove())
	}
	// From here on a crash is completed by the next start, and so is a failure.
	if err := p.swap(out, group); err != nil {
		out.Close()
		return p.abandon(err)
	}
	return nil
}

// fill writes the output and makes it durable.
func (p *pass) fill(out *segment.Segment, group []*segment.Segment) error {
	buffer := make([]byte, 0, min(totalSize(group), 2*rewriteBufferSize))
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
	if err := errors.Join(out.Seal(), p.dir.fs.SetModTime(out.Path(), modified)); err != nil {
		return err
	}
	c := p.dir.newCommit()
	out.SyncIn(c)
	c.SyncDir(p.path)
	return c.Run()
}

func (p *pass) copyBatch(out *segment.Segment, buffer []byte, b batch.Batch) ([]byte, error) {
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

func (p *pass) drain(out *segment.Segment, buffer []byte) error {
	if len(buffer) == 0 {
		return nil
	}
	if err := p.dir.admit(int64(len(buffer)), claimBackground); err != nil {
		return err
	}
	if err := out.Append([][]byte{buffer}, p.settings.IndexIntervalBytes); err != nil {
		return err
	}
	if w, due := out.NextWriteBack(); due {
		w.Start()
	}
	return p.pay(len(buffer))
}

// swap follows Kafka's protocol, so that either broker can finish it: the output
// becomes .swap, the inputs go, and the output takes its plain names.
func (p *pass) swap(out *segment.Segment, group []*segment.Segment) error {
	syncDir := func() error { return p.dir.fs.SyncDir(p.path) }
	if err := out.Rename(p.path, logdir.SwapStage, nil); err != nil {
		return err
	}
	if err := syncDir(); err != nil {
		return err
	}
	p.replaceSegments(out, group)
	for _, s := range group {
		if err := p.discard(s); err != nil {
			return err
		}
	}
	if err := syncDir(); err != nil {
		return err
	}
	// Readers go on meanwhile: each file's handle follows its name.
	if err := out.Rename(p.path, "", syncDir); err != nil {
		return err
	}
	p.addAbortFlag(out)
	p.beginSync(everything)
	_, err := p.removeSnapshots(func(offset int64) bool { return out.Base() < offset && offset <= group[len(group)-1].Base() })
	p.endSync()
	return errors.Join(err, syncDir())
}

func (p *pass) replaceSegments(out *segment.Segment, group []*segment.Segment) {
	p.appendMu.Lock()
	defer p.appendMu.Unlock()
	p.layout.Lock()
	defer p.layout.Unlock()
	p.mu.Lock()
	all := p.segments
	i := slices.Index(all, group[0])
	p.segments = slices.Concat(all[:i], []*segment.Segment{out}, all[i+len(group):])
	p.mu.Unlock()
	for _, s := range group {
		s.Close()
	}
}
