package compact

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/millrace-broker/millrace/engine/internal/compact/keymap"
	"github.com/millrace-broker/millrace/engine/internal/producers"
	"github.com/millrace-broker/millrace/engine/internal/segments"
	"github.com/millrace-broker/millrace/index"
	"github.com/millrace-broker/millrace/segment"
	"github.com/millrace-broker/millrace/segment/batch"
)

// Pass is one round of compaction: it maps the keys of the dirty part, and then rewrites the log up to where the map ends.
type Pass struct {
	state    *State
	segments *segments.Set
	log      Log
	ctx      context.Context
	settings Settings
	nowMs    int64

	inputs    segments.List // Those that may be rewritten.
	dirtyFrom int64
	upTo      int64 // Records from here on are left as they are.
	// lastOffset is that of the last record that every consumer may read.
	lastOffset int64

	keys   *keymap.Map
	aborts map[int64][]index.AbortEntry // By producer, in order.
	// live has the producers whose last batch or marker must stay, if only as an empty batch.
	live map[int64]producers.SnapshotEntry
	// withData has the producers whose transaction, at the point reached, has shown a batch.
	withData  map[int64]bool
	horizonMs int64 // The earliest horizon left in the output.
	sparedTo  int64 // As in progressMade.
	groupEnd  int64 // The end of the segments being rewritten.
	// legacyHorizonMs stands in for the horizon of old formats in the segment being read.
	legacyHorizonMs int64
	unpaid          int // Bytes of I/O that the throttle has not seen yet.
}

// Run carries the pass out, and reports whether the cleaned part of the log has grown. The caller
// keeps segments from being removed meanwhile.
func (p *Pass) Run(ctx context.Context, log Log) (progress bool, err error) {
	p.ctx, p.log = ctx, log
	began, before := time.Now(), p.segments.List().Size()
	if err := log.MakeDurable(p.inputs.Last()); err != nil {
		return false, err
	}
	if err := p.listAborts(); err != nil {
		return false, err
	}
	if err := p.mapKeys(); err != nil {
		return false, err
	}
	p.live, p.withData = map[int64]producers.SnapshotEntry{}, map[int64]bool{}
	for _, e := range log.LiveProducers() {
		p.live[e.ProducerID] = e
	}
	for rest := p.inputs[:p.inputs.Index(p.upTo-1)+1]; len(rest) > 0; {
		n := p.groupLength(rest)
		if err := p.rewrite(rest[:n]); err != nil {
			return false, err
		}
		rest = rest[n:]
	}
	cleanedTo := max(p.upTo, p.state.CleanedTo())
	p.state.set(progressMade{cleanedTo: cleanedTo, horizonMs: p.horizonMs, sparedTo: p.sparedTo})
	after := p.segments.List()
	after.GapsBelow(cleanedTo).Write(p.segments.FS, p.segments.Dir())
	p.settings.Logger.Info("compacted a log", "from", p.dirtyFrom, "to", p.upTo, "freed", max(before-after.Size(), 0), "took", time.Since(began))
	return p.upTo > p.dirtyFrom, nil
}

// listAborts collects the aborted transactions that began below the end, wherever their markers are.
func (p *Pass) listAborts() error {
	p.aborts = map[int64][]index.AbortEntry{}
	for _, s := range p.segments.List() {
		err := s.ScanAborts(p.inputs[0].Base(), func(e index.AbortEntry) bool {
			if e.FirstOffset < p.upTo {
				p.aborts[e.ProducerID] = append(p.aborts[e.ProducerID], e)
			}
			return true
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// abortOf returns the aborted transaction that a batch belongs to or ends.
func (p *Pass) abortOf(b batch.Batch) (index.AbortEntry, bool) {
	if !b.IsTransactional() {
		return index.AbortEntry{}, false
	}
	aborts := p.aborts[b.ProducerID()]
	i, _ := slices.BinarySearchFunc(aborts, b.LastOffset(), func(e index.AbortEntry, offset int64) int { return cmp.Compare(e.LastOffset, offset) })
	if i == len(aborts) || aborts[i].FirstOffset > b.LastOffset() {
		return index.AbortEntry{}, false
	}
	return aborts[i], true
}

var errMapFull = errors.New("the key map is full")

// mapKeys notes the latest offset of each key in the dirty part. If the map fills up, the pass ends there.
func (p *Pass) mapKeys() error {
	p.keys = keymap.New(p.dirtyFrom, max(p.upTo-p.dirtyFrom, 0), p.settings.KeyMapBytes, p.settings.LoadFactor)
	err := p.segments.List().Scan(p.dirtyFrom, p.upTo, func(b batch.Batch) error {
		if _, aborted := p.abortOf(b); aborted || b.IsControl() {
			return p.pay(len(b))
		}
		for r, err := range b.Records(p.settings.MaxDecompressedBytes) {
			if err != nil {
				return err
			}
			if r.Key != nil && r.Offset >= p.dirtyFrom && !p.keys.Put(r.Key, r.Offset) {
				p.upTo = r.Offset
				return errMapFull
			}
		}
		return p.pay(len(b))
	})
	if errors.Is(err, errMapFull) {
		return nil
	}
	return err
}

// pay accounts for I/O. It waits for the throttle, and fails once the pass is called off.
func (p *Pass) pay(bytes int) error {
	if p.settings.Throttle != nil {
		for p.unpaid += bytes; p.unpaid >= ThrottleBurst; p.unpaid -= ThrottleBurst {
			if err := p.settings.Throttle.WaitN(p.ctx, ThrottleBurst); err != nil {
				return err
			}
		}
	}
	return p.ctx.Err()
}

// groupLength returns how many of the segments can become one, by size, index size and span of offsets.
func (p *Pass) groupLength(list segments.List) int {
	size, indexSize := list[0].Size(), list[0].IndexSize()
	for n, s := range list[1:] {
		size, indexSize = size+s.Size(), indexSize+s.IndexSize()
		if size > p.settings.SegmentBytes || indexSize > p.settings.SegmentIndexBytes || s.End()-1-list[0].Base() > segment.MaxSpan {
			return n + 1
		}
	}
	return len(list)
}

// filter appends to dst what is to remain of a batch.
func (p *Pass) filter(dst []byte, b batch.Batch) ([]byte, error) {
	if b.BaseOffset() >= p.upTo && b.Magic() == 2 {
		return append(dst, b...), nil
	}
	horizonMs, hasHorizon := b.DeleteHorizon()
	expired := hasHorizon && horizonMs <= p.nowMs
	if b.Magic() < 2 {
		// Old formats have nowhere to note a horizon, so it counts from the file's time.
		expired = b.LastOffset() < p.dirtyFrom && p.legacyHorizonMs <= p.nowMs
	}
	opts := batch.FilterOptions{Budget: p.settings.MaxDecompressedBytes, KeepEmpty: p.mustRemain(b)}
	// A tombstone's time starts once the map has reached it, for only then are its older values gone.
	if b.LastOffset() < p.upTo {
		opts.DeleteHorizonMs = p.nowMs + p.settings.DeleteRetention.Milliseconds()
	}
	_, aborted := p.abortOf(b)
	keep := func(r batch.Record) bool {
		switch {
		case aborted:
			return false
		case r.Offset >= p.upTo:
			return true
		case r.Key == nil:
			return r.Offset >= p.lastOffset
		case p.keys.Latest(r.Key) > r.Offset:
			return false
		default:
			return r.Value != nil || !expired || !p.purge(r.Offset)
		}
	}
	if b.IsControl() {
		// A marker's time starts once nothing is left of its transaction.
		if p.withData[b.ProducerID()] {
			opts.DeleteHorizonMs, expired = 0, false
		}
		keep = func(r batch.Record) bool { return !expired || !p.purge(r.Offset) }
	}
	out, err := batch.Filter(dst, b, opts, keep)
	if err == nil {
		p.observe(b, out[len(dst):])
	}
	return out, err
}

// purge reports whether a tombstone or marker whose time is up may go. It stays if it is
//   - the last record, as some consumers cannot get past a log that ends without one;
//   - new to this log's cleaner, which has yet to remove what it deletes. It came with its horizon from a leader;
//   - ahead of a replica that is catching up.
func (p *Pass) purge(offset int64) bool {
	if offset < min(p.lastOffset, p.dirtyFrom) && p.state.Purges.purge(offset, time.Now()) {
		return true
	}
	if offset < p.lastOffset || p.sparedTo == 0 { // The others need not wait for a record that may never come.
		p.sparedTo = offset + 1
	}
	return false
}

// observe follows transactions and horizons from batch to batch.
func (p *Pass) observe(b, kept batch.Batch) {
	id := b.ProducerID()
	switch {
	case b.IsControl():
		delete(p.withData, id)
	case b.IsTransactional():
		// Even data that goes in this pass counts: after a crash its segment may be back.
		p.withData[id] = true
	}
	if len(kept) > 0 && kept.Count() > 0 {
		if ms, ok := kept.DeleteHorizon(); ok && ms >= p.nowMs && (p.horizonMs == 0 || ms < p.horizonMs) {
			p.horizonMs = ms
		}
	}
}

// mustRemain reports whether a batch has to stay even if all its records go.
func (p *Pass) mustRemain(b batch.Batch) bool {
	// A segment's last batch takes consumers past the gap, and tells recovery which inputs a .swap file covers.
	if b.LastOffset()+1 >= min(p.upTo, p.groupEnd) {
		return true
	}
	e, live := p.live[b.ProducerID()]
	if !live {
		return false
	}
	if e.LastOffset >= 0 {
		return b.LastOffset() == e.LastOffset
	}
	return b.IsControl() && b.ProducerEpoch() == e.Epoch
}
