package network

import (
	"context"
	"math"
	"math/bits"
	"sync"
	"sync/atomic"
)

const (
	minBufferBytes = 4 << 10
	// Buffers up to freeBufferBytes are not counted, so heartbeats and follower
	// fetches never queue behind large produce requests. The limit on
	// connections bounds them instead.
	freeBufferBytes = 16 << 10
	// Frames of up to usualFrameBytes get all their room once they outgrow a free
	// buffer. Step by step, those that wait half way could hold the whole pool.
	usualFrameBytes = 2 << 20
	// Larger buffers are rare, so they are made to measure and not kept.
	maxPooledBytes = 8 << 20
)

// tiers divide frames by size, and say how many eighths of the pool may be in
// use for one to get more. So large frames cannot crowd out the usual ones.
var tiers = [...]struct {
	maxFrameBytes int
	eighths       int64
}{{turnBytes, 8}, {usualFrameBytes, 7}, {16 << 20, 6}, {math.MaxInt, 4}}

func tierOf(frameBytes int) (tier int) {
	for frameBytes > tiers[tier].maxFrameBytes {
		tier++
	}
	return tier
}

// buffer is memory lent by a pool.
type buffer struct {
	bytes     []byte
	overdraft *bool // the one of the pool's overdrawn flags that it holds, if any
	// writtenOff means that it no longer counts, nor does its overdraft. The pool's lock guards it.
	writtenOff bool
}

// pool lends request buffers within queued.max.request.bytes.
//
// Connections grow their buffers step by step, so all of them could be waiting
// for memory that only finishing a frame would free. One of each tier may
// therefore overdraw, which bounds the total at the limit plus those requests.
type pool struct {
	limit   int64 // not positive means none
	classes [bits.UintSize]sync.Pool

	mu        sync.Mutex // guards the fields below
	lent      int64
	overdrawn [len(tiers)]bool
	waiting   int
	returned  chan struct{} // closed at the next return, if anyone waits
}

func roundUp(size int) int {
	if size > maxPooledBytes {
		return size
	}
	return max(minBufferBytes, 1<<bits.Len(uint(size-1)))
}

// tryGet returns a buffer of at least size bytes, or a small one if the limit is reached.
func (p *pool) tryGet(size int) *buffer {
	size = roundUp(size)
	if p.counts(size) {
		p.mu.Lock()
		if p.fitsLocked(size, tierOf(size)) {
			p.lent += int64(size)
		} else {
			size = freeBufferBytes
		}
		p.mu.Unlock()
	}
	return p.allocate(size)
}

func (p *pool) fitsLocked(size, tier int) bool {
	return p.lent+int64(size) <= p.limit/8*tiers[tier].eighths
}

// grow waits for a buffer to succeed old, which holds the start of a frame. The
// caller puts old back once it has copied from it.
func (p *pool) grow(ctx context.Context, old *buffer, frameBytes int) (*buffer, error) {
	size := frameBytes + lookaheadBytes
	if len(old.bytes) < freeBufferBytes || frameBytes > usualFrameBytes {
		size = min(size, 4*len(old.bytes))
	}
	size = roundUp(size)
	if !p.counts(size) {
		return p.allocate(size), nil
	}
	overdraft, err := p.reserve(ctx, old, size, tierOf(frameBytes))
	if err != nil {
		return nil, err
	}
	grown := p.allocate(size)
	grown.overdraft = overdraft
	return grown, nil
}

func (p *pool) reserve(ctx context.Context, old *buffer, size, tier int) (overdraft *bool, err error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for overdraft == nil && !p.fitsLocked(size, tier) {
		switch {
		case old.overdraft != nil && !old.writtenOff:
			overdraft, old.overdraft = old.overdraft, nil
		case !p.overdrawn[tier]:
			overdraft, p.overdrawn[tier] = &p.overdrawn[tier], true
		case ctx.Err() != nil:
			return nil, ctx.Err()
		default:
			p.awaitReturnLocked(ctx)
		}
	}
	p.lent += int64(size)
	return overdraft, nil
}

// awaitReturnLocked lets go of the lock while it waits.
func (p *pool) awaitReturnLocked(ctx context.Context) {
	if p.returned == nil {
		p.returned = make(chan struct{})
	}
	returned := p.returned
	p.waiting++
	p.mu.Unlock()
	select {
	case <-returned:
	case <-ctx.Done():
	}
	p.mu.Lock()
	p.waiting--
}

// exhausted reports whether a request is waiting for memory.
func (p *pool) exhausted() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.waiting > 0
}

func (p *pool) put(b *buffer) {
	size := len(b.bytes)
	if p.counts(size) {
		p.mu.Lock()
		p.uncountLocked(b)
		b.overdraft, b.writtenOff = nil, false
		p.mu.Unlock()
	}
	p.recycle(b)
}

// writeOff stops counting a buffer that is still in use. Its user clears the pointer before it puts the buffer back.
func (p *pool) writeOff(inUse *atomic.Pointer[buffer]) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if b := inUse.Load(); b != nil && p.counts(len(b.bytes)) {
		p.uncountLocked(b)
		b.writtenOff = true
	}
}

func (p *pool) uncountLocked(b *buffer) {
	if b.writtenOff {
		return
	}
	p.lent -= int64(len(b.bytes))
	if b.overdraft != nil {
		*b.overdraft = false
	}
	if p.returned != nil {
		close(p.returned)
		p.returned = nil
	}
}

func (p *pool) counts(size int) bool { return p.limit > 0 && size > freeBufferBytes }

// allocate returns a buffer that is not counted, for recycle to take back.
func (p *pool) allocate(size int) *buffer {
	if size <= maxPooledBytes {
		if b, ok := p.classes[bits.Len(uint(size))].Get().(*buffer); ok {
			return b
		}
	}
	return &buffer{bytes: make([]byte, size)}
}

func (p *pool) recycle(b *buffer) {
	if size := len(b.bytes); size <= maxPooledBytes {
		p.classes[bits.Len(uint(size))].Put(b)
	}
}
