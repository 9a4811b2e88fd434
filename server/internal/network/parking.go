package network

import (
	"context"
	"sync"
)

// Pending is a reply that cannot be written yet.
type Pending interface {
	// Weight is what the reply counts toward Limits.MaxParked. It never changes.
	Weight() int
	// Ready reports whether Wait would return at once.
	Ready() bool
	// Wait returns when the reply can be written, or when ctx ends.
	Wait(ctx context.Context)
	// Reply writes the reply. An error ends the connection.
	Reply(*Writer) error
}

// parking is a connection's queue of pending replies. While it is not empty, a
// goroutine of its own drains it and owns the connection's Writer.
type parking struct {
	mu       sync.Mutex // guards the fields below
	changed  sync.Cond
	queue    []Pending
	unsent   int // the weight of what is in the queue, or taken from it and not yet written
	draining bool
}

// Park queues a reply behind those before it, and lets the connection read on.
func (c *Conn) Park(reply Pending) {
	p := &c.parked
	p.mu.Lock()
	defer p.mu.Unlock()
	p.queue = append(p.queue, reply)
	p.unsent += reply.Weight()
	if !p.draining {
		p.draining = true
		go c.drain()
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
	var taken []Pending
	for {
		taken = c.parked.take(taken)
		if len(taken) == 0 {
			return
		}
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
	for _, reply := range written {
		p.unsent -= reply.Weight()
	}
	clear(written)
	taken := p.queue
	p.queue = written[:0]
	p.draining = len(taken) > 0
	p.changed.Broadcast()
	return taken
}

func (p *parking) count() int {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.unsent
}

func (p *parking) waitBelow(limit int) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for p.unsent >= limit {
		p.changed.Wait()
	}
}
