package network

import (
	"context"
	"sync"
)

// weightBytes is how much a pending reply must hold to count once more toward Limits.MaxParked.
const weightBytes = 16 << 10

// Pending is a reply that cannot be written yet.
type Pending interface {
	// Bytes is about how much memory the reply holds.
	Bytes() int
	// Ready reports whether Wait would return at once.
	Ready() bool
	// Wait returns when the reply can be written, or when ctx ends.
	Wait(ctx context.Context)
	// Reply writes the reply, and is the last call. An error ends the connection.
	Reply(*Writer) error
}

// parking is a connection's queue of pending replies. While it is not empty, a
// goroutine of its own drains it and owns the connection's Writer.
type parking struct {
	mu            sync.Mutex // guards the fields below
	changed       sync.Cond
	queue         []Pending
	spare         []Pending // the queue before, kept for its memory
	queued, taken int       // the weights of what is in the queue, and of what was taken from it and is not yet written
	drain         func()    // the connection's, made once
	draining      bool

	queuedBytes, takenBytes int
	held                    waitingPart // of both, give or take weightBytes

	// overdrawn says that a reply was parked past the limit for all connections. Only the connection's goroutine uses it.
	overdrawn bool
}

// Park queues a reply behind those before it, and lets the connection read on.
func (c *Conn) Park(reply Pending) {
	p := &c.parked
	p.mu.Lock()
	defer p.mu.Unlock()
	p.queue = append(p.queue, reply)
	bytes := reply.Bytes()
	p.queued += 1 + bytes/weightBytes
	p.queuedBytes += bytes
	if total := p.queuedBytes + p.takenBytes; total-p.held.counted > weightBytes {
		p.held.set(total)
		p.overdrawn = c.ParkingFull()
	}
	if !p.draining {
		p.draining = true
		go p.drain()
	}
}

// Parked reports whether any reply is pending. If not, none will be until the
// connection's goroutine parks one.
func (c *Conn) Parked() bool {
	c.parked.mu.Lock()
	defer c.parked.mu.Unlock()
	return c.parked.draining
}

// Writer waits until every pending reply is sent, and returns the writer for the next.
func (c *Conn) Writer() *Writer {
	p := &c.parked
	p.mu.Lock()
	defer p.mu.Unlock()
	for p.draining {
		p.changed.Wait()
	}
	return &c.out
}

func (c *Conn) drain() {
	for taken := c.parked.take(nil); len(taken) > 0; taken = c.parked.take(taken) {
		for _, reply := range taken {
			if !reply.Ready() {
				c.flushParked()
				reply.Wait(c.ctx)
			}
			if err := reply.Reply(&c.out); err != nil {
				c.flushParked()
				c.End(err)
			}
		}
		c.flushParked()
	}
}

func (c *Conn) flushParked() {
	if err := c.out.Flush(); err != nil {
		c.End(err)
	}
}

// take swaps the replies just written for those queued since. Taking none ends the draining.
func (p *parking) take(written []Pending) []Pending {
	p.mu.Lock()
	defer p.mu.Unlock()
	if written != nil {
		clear(written)
		p.spare = written[:0]
	}
	p.taken, p.queued = p.queued, 0
	p.takenBytes, p.queuedBytes = p.queuedBytes, 0
	p.held.set(p.takenBytes)
	var taken []Pending
	p.draining = len(p.queue) > 0
	if p.draining {
		taken, p.queue, p.spare = p.queue, p.spare, nil
	}
	p.changed.Broadcast()
	return taken
}

func (p *parking) count() int {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.queued + p.taken
}

func (p *parking) waitBelow(limit int) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for p.queued+p.taken >= limit {
		p.changed.Wait()
	}
}

// awaitParkingRoom stops the serving until there is room again, or the connection's replies are too few to count.
// Closing it instead would have its peer send again what has been appended.
func (c *Conn) awaitParkingRoom() {
	p := &c.parked
	p.overdrawn = false
	p.mu.Lock()
	defer p.mu.Unlock()
	for p.held.counted > 0 && c.ParkingFull() {
		p.changed.Wait()
	}
}
