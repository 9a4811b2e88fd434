package engine

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/millrace-broker/millrace/engine/internal/keymap"
	"github.com/millrace-broker/millrace/engine/internal/producers"
	"github.com/millrace-broker/millrace/index"
	"github.com/millrace-broker/millrace/internal/logdir"
	"github.com/millrace-broker/millrace/segment"
	"github.com/millrace-broker/millrace/segment/batch"
)

// pass is one round of compaction: it maps the keys of the dirty part, and then
// rewrites the log up to where the map ends. It holds the log's upkeep lock.
type pass struct {
	*Log
	ctx      context.Context
	cleaner  *cleaner
	settings *Config
	nowMs    int64

	inputs    []*segment.Segment // Those that may be rewritten.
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
	sparedTo  int64 // As in compactionState.
	groupEnd  int64 // The end of the segments being rewritten.
	// legacyHorizonMs stands in for the horizon of old formats in the segment being read.
	legacyHorizonMs int64
	unpaid          int // Bytes of I/O that the throttle has not seen yet.
}

func (p *pass) run() error {
	began, before := time.Now(), p.Size()
	// The markers and the start that the pass relies on must be durable, and its gaps must lie below the recovery point.
	if err := errors.Join(p.Sync(p.Bounds().End), p.flushRolled(), p.dir.checkpoint(logdir.RecoveryPointCheckpoint, logdir.LogStartCheckpoint)); err != nil {
		return err
	}
	if p.isRolled(p.inputs[len(p.inputs)-1]) {
		return fmt.Errorf("%w: the segments to compact could not be flushed", ErrDiskFull)
	}
	if err := p.listAborts(); err != nil {
		return err
	}
	if err := p.mapKeys(); err != nil {
		return err
	}
	p.listLiveProducers()
	p.withData = map[int64]bool{}
	for rest := p.inputs[:holding(p.inputs, p.upTo-1)+1]; len(rest) > 0; {
		n := p.groupLength(rest)
		if err := p.rewrite(rest[:n]); err != nil {
			return err
		}
		rest = rest[n:]
	}
	p.mu.Lock()
	cleanedTo := max(p.upTo, p.compaction.cleanedTo)
	p.compaction = compactionState{cleanedTo: cleanedTo, horizonMs: p.horizonMs, sparedTo: p.sparedTo}
	p.mu.Unlock()
	p.writeGapNote(p.gapsBelow(cleanedTo))
	p.logger().Info("compacted a log", "from", p.dirtyFrom, "to", p.upTo, "freed", max(before-p.Size(), 0), "took", time.Since(began))
	return p.dir.checkpoint(logdir.CleanerCheckpoint)
}

// listAborts collects the aborted transactions that began below the end, wherever their markers are.
func (p *pass) listAborts() error {
	p.aborts = map[int64][]index.AbortEntry{}
	for _, s := range p.segmentList() {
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
func (p *pass) abortOf(b batch.Batch) (index.AbortEntry, bool) {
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

func (p *pass) listLiveProducers() {
	p.appendMu.Lock()
	defer p.appendMu.Unlock()
	p.live = map[int64]producers.SnapshotEntry{}
	for _, e := range p.producers.Latest() {
		p.live[e.ProducerID] = e
	}
}

var errMapFull = errors.New("the key map is full")

// mapKeys notes the latest offset of each key in the dirty part. If the map fills up, the pass ends there.
func (p *pass) mapKeys() error {
	opts := p.cleaner.opts
	p.keys = keymap.New(p.dirtyFrom, max(p.upTo-p.dirtyFrom, 0), opts.DedupeBufferBytes/int64(opts.Threads), opts.LoadFactor)
	err := p.scan(p.dirtyFrom, p.upTo, func(b batch.Batch) error {
		if _, aborted := p.abortOf(b); aborted || b.IsControl() {
			return p.pay(len(b))
		}
		for r, err := range b.Records(p.budget()) {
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

func (p *pass) budget() int { return p.dir.engine.opts.MaxDecompressedBytes }

// pay accounts for I/O. It waits for the throttle, and fails once the pass is called off.
func (p *pass) pay(bytes int) error {
	if p.cleaner.throttle != nil {
		for p.unpaid += bytes; p.unpaid >= throttleBurst; p.unpaid -= throttleBurst {
			if err := p.cleaner.throttle.WaitN(p.ctx, throttleBurst); err != nil {
				return err
			}
		}
	}
	return p.ctx.Err()
}

// groupLength returns how many of the segments can become one, by size, index size and span of offsets.
func (p *pass) groupLength(segments []*segment.Segment) int {
	size, indexSize := segments[0].Size(), segments[0].IndexSize()
	for n, s := range segments[1:] {
		size, indexSize = size+s.Size(), indexSize+s.IndexSize()
		if size > p.settings.maxSegmentBytes() || indexSize > p.settings.SegmentIndexBytes || s.End()-1-segments[0].Base() > segment.MaxSpan {
			return n + 1
		}
	}
	return len(segments)
}

// filter appends to dst what is to remain of a batch.
func (p *pass) filter(dst []byte, b batch.Batch) ([]byte, error) {
	if b.BaseOffset() >= p.upTo && b.Magic() == 2 {
		return append(dst, b...), nil
	}
	horizonMs, hasHorizon := b.DeleteHorizon()
	expired := hasHorizon && horizonMs <= p.nowMs
	if b.Magic() < 2 {
		// Old formats have nowhere to note a horizon, so it counts from the file's time.
		expired = b.LastOffset() < p.dirtyFrom && p.legacyHorizonMs <= p.nowMs
	}
	opts := batch.FilterOptions{Budget: p.budget(), KeepEmpty: p.mustRemain(b)}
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
func (p *pass) purge(offset int64) bool {
	if offset < min(p.lastOffset, p.dirtyFrom) && p.purges.purge(offset, time.Now()) {
		return true
	}
	if offset < p.lastOffset || p.sparedTo == 0 { // The others need not wait for a record that may never come.
		p.sparedTo = offset + 1
	}
	return false
}

// observe follows transactions and horizons from batch to batch.
func (p *pass) observe(b, kept batch.Batch) {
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
func (p *pass) mustRemain(b batch.Batch) bool {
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
