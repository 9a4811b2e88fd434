package delivery

import (
	"errors"
	"sync"
	"time"

	"github.com/millrace-broker/millrace/engine"
	"github.com/millrace-broker/millrace/internal/config"
	"github.com/millrace-broker/millrace/internal/wire"
	"github.com/millrace-broker/millrace/server/internal/delivery/window"
	"github.com/millrace-broker/millrace/server/internal/replica"
)

const (
	// maxReads bounds what one fetch reads of a partition at a go, and so the files that it pins.
	maxReads = 8
	// leastReadBytes is added to what the wanted records are likely to take. The log checks each header in a read.
	leastReadBytes = 4 << 10
	// mostReadBytes bounds the batches in a listing.
	mostReadBytes = 4 << 20
)

var listings = sync.Pool{New: func() any { return new(listing) }}

// haul is what one fetch may still take, over all its partitions.
type haul struct {
	settings config.Delivery
	claim    window.Claim // for each partition to copy
	bytes    int
	taken    bool
	patience time.Duration // left for waiting on leases
}

func (h *haul) full() bool { return h.claim.Wanted <= 0 || h.taken && h.bytes <= 0 }

// acquire adds to an answer what it can, and reports whether it may have left work for another fetch.
func (p *partition) acquire(h *haul, a *Answer) (more bool, err error) {
	if leased, err := p.leased(&h.patience); !leased {
		return false, err
	}
	p.reading.Lock()
	defer p.reading.Unlock()
	claim, rules := h.claim, rulesOf(h.settings)
	claim.Until = p.s.now() + h.settings.RecordLock
	if !p.s.memory.fits(min(claim.Wanted, rules.MaxLocks) * lockBytes) {
		claim.Strict, rules.MaxLocks = true, freeLocks
	}
	readable := int64(-1) // the end of the log, once a read has shown it
	for reads := 0; err == nil; reads++ {
		// What was released behind the batches of this answer is for another fetch.
		first, next, found := p.work(claim.After, rules)
		more = first >= 0 && (readable < 0 || first < readable)
		if !found || readable >= 0 && next >= readable || h.full() || claim.Full || reads == maxReads {
			break
		}
		after := claim.After
		readable, err = p.read(next, &claim, rules, h, a)
		h.claim.Wanted, a.Acquired = claim.Wanted, claim.Acquired
		if claim.After == after { // the rest is too large for this fetch, or compaction has left nothing
			return h.taken, err
		}
	}
	return more, err
}

// work returns the first offset to deliver, or -1, and the first from after on.
func (p *partition) work(after int64, rules window.Rules) (first, next int64, found bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.rules = rules
	if first, found = p.window.Next(0, rules); !found || p.dropped != nil {
		return -1, 0, false
	}
	next, found = p.window.Next(after, rules)
	return first, next, found
}

// read acquires from one range of the log, and returns the offset up to which the group may read.
func (p *partition) read(from int64, claim *window.Claim, rules window.Rules, h *haul, a *Answer) (readable int64, err error) {
	wanted := min(claim.Wanted, rules.MaxLocks)
	read := replica.Read{
		FetchPosition: wire.FetchPosition{
			Offset: from, LogStartOffset: -1, LeaderEpoch: p.epoch, LastFetchedEpoch: -1,
			MaxBytes: int32(min(h.bytes, mostReadBytes, leastReadBytes+(wanted+wanted/4)*p.bytesPerOffset)),
		},
		TopicID: p.key.Partition.Topic, AtLeastOne: !h.taken || h.bytes >= mostReadBytes, LeaderOnly: true, Follower: -1,
	}
	if h.settings.ReadCommitted {
		read.Isolation = engine.ReadCommitted
	}
	fetched := new(replica.Fetched)
	err = p.replica.Read(&read, fetched)
	records := &fetched.Range
	if readable = records.Bounds.HighWatermark; h.settings.ReadCommitted {
		readable = records.Bounds.LastStable
	}
	if errors.Is(err, engine.ErrOffsetOutOfRange) {
		return readable, p.catchUp(from, records.Bounds.Start, claim)
	}
	if err != nil || records.Len() == 0 {
		return readable, err
	}
	l, _ := listings.Get().(*listing)
	defer listings.Put(l)
	pieces := len(a.Records)
	if err = l.list(records, from, wanted); err == nil {
		p.take(from, l, claim, rules)
		a.Records = l.appendTaken(a.Records, records)
	}
	if len(a.Records) == pieces {
		records.Release()
	}
	for _, piece := range a.Records[pieces:] {
		h.bytes, h.taken = h.bytes-piece.Len(), true
	}
	return readable, err
}

func (p *partition) take(from int64, l *listing, claim *window.Claim, rules window.Rules) {
	last := len(l.batches) - 1
	p.bytesPerOffset = int(int64(l.ends[last])/max(l.batches[last].Last-l.batches[0].First+1, 1)) + 1
	p.mu.Lock()
	defer p.unlock()
	if p.dropped == nil {
		p.window.Acquire(from, l.batches, claim, rules)
	}
}

// catchUp deals with an offset that is not in the log.
func (p *partition) catchUp(from, logStart int64, claim *window.Claim) error {
	if from >= logStart { // the log has been cut, which a load allows for
		p.drop(errReload)
		return errReload
	}
	p.mu.Lock()
	defer p.unlock()
	p.window.SkipBelow(logStart)
	claim.After = logStart
	return nil
}
