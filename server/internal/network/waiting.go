package network

import "sync/atomic"

// freeWaitingBytes is what a connection's waiting requests may hold uncounted. The limit on connections bounds that.
const freeWaitingBytes = 16 << 10

// Eighths of Limits.MaxWaitingBytes that each kind of wait may fill. Those that lose least by giving way come first.
const pollEighths, parkedEighths, allEighths = 6, 7, 8

// waitingMemory is what requests hold while they wait for replicas, the disk or records, without a reservation.
type waitingMemory struct {
	limit int64 // not positive means none
	bytes atomic.Int64
}

func (m *waitingMemory) fits(bytes, eighths int64) bool {
	return m.limit <= 0 || bytes <= m.limit/allEighths*eighths
}

// waitingPart is one connection's part of it. One goroutine uses it at a time.
type waitingPart struct {
	of      *waitingMemory
	counted int
}

// set counts bytes that are in use already, whether or not they fit.
func (p *waitingPart) set(bytes int) {
	if bytes <= freeWaitingBytes {
		bytes = 0
	}
	if bytes != p.counted {
		p.of.bytes.Add(int64(bytes - p.counted))
		p.counted = bytes
	}
}

// trySet counts nothing if bytes do not fit.
func (p *waitingPart) trySet(bytes int, eighths int64) bool {
	p.set(bytes)
	if p.counted == 0 || p.of.fits(p.of.bytes.Load(), eighths) {
		return true
	}
	p.set(0)
	return false
}

// TryWaitWith reports whether the request being served may hold bytes while it waits without a reservation.
// They count until EndWait, or until Serve returns.
func (c *Conn) TryWaitWith(bytes int) bool { return c.waiting.trySet(bytes, allEighths) }

// TryPollWith is TryWaitWith for a request that can be answered at any time. If that has a reservation it
// waits on it instead, and must stop once giveWay is closed.
func (c *Conn) TryPollWith(bytes int) (giveWay <-chan struct{}, ok bool) {
	if c.Reserved() {
		return c.reserved.from.contended()
	}
	return nil, c.waiting.trySet(bytes, pollEighths)
}

// EndWait says that the request being served waits no longer.
func (c *Conn) EndWait() { c.waiting.set(0) }

// ParkingFull reports whether parked replies have used up their memory. Reading then stops for each
// connection that has more than a few, so a session should put off no more work until EndTurn.
func (c *Conn) ParkingFull() bool {
	memory := c.waiting.of
	return !memory.fits(memory.bytes.Load(), parkedEighths)
}
