package network

import (
	"context"
	"math/bits"
	"sync"
)

const (
	minBufferBytes = 4 << 10
	// Buffers up to freeBufferBytes are not counted, so heartbeats and follower
	// fetches never queue behind large produce requests. The limit on
	// connections bounds them instead.
	freeBufferBytes = 16 << 10
	// Larger buffers are rare, so they are made to measure and not kept.
	maxPooledBytes = 8 << 20
)

// buffer is memory lent by a pool.
type buffer struct {
	bytes     []byte
	overdrawn bool
}

// pool lends request buffers within queued.max.request.bytes.
//
// Connections grow their buffers step by step, so all of them could be waiting
// for memory that only finishing a frame would free. One at a time may
// therefore overdraw, which bounds the total at the limit plus one request.
type pool struct {
	limit   int64 // not positive means none
	classes [bits.UintSize]sync.Pool

	mu        sync.Mutex // guards the fields below
	lent      int64
	overdrawn bool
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
		if p.lent+int64(size) <= p.limit {
			p.lent += int64(size)
		} else {
			size = freeBufferBytes
		}
		p.mu.Unlock()
	}
	return p.allocate(size)
}

// grow waits for a buffer of at least size bytes to succeed old, which the
// caller puts back once it has copied from it.
func (p *pool) grow(ctx context.Context, old *buffer, size int) (*buffer, error) {
	size = roundUp(size)
	if !p.counts(size) {
		return p.allocate(size), nil
	}
	for {
		p.mu.Lock()
		fits := p.lent+int64(size) <= p.limit
		if fits || !p.overdrawn || old.overdrawn {
			p.lent += int64(size)
			if !fits {
				p.overdrawn, old.overdrawn = true, false
			}
			p.mu.Unlock()
			grown := p.allocate(size)
			grown.overdrawn = !fits
			return grown, nil
		}
		if p.returned == nil {
			p.returned = make(chan struct{})
		}
		returned := p.returned
		p.mu.Unlock()
		select {
		case <-returned:
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
}

func (p *pool) put(b *buffer) {
	size := len(b.bytes)
	if p.counts(size) {
		p.mu.Lock()
		p.lent -= int64(size)
		if b.overdrawn {
			p.overdrawn, b.overdrawn = false, false
		}
		if p.returned != nil {
			close(p.returned)
			p.returned = nil
		}
		p.mu.Unlock()
	}
	p.recycle(b)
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
