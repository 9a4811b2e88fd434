package kerberos

import (
	"crypto/sha256"
	"errors"
	"maps"
	"slices"
	"sync"
	"time"
)

const (
	maxRemembered = 1 << 18 // authenticators and clients together; about 12 MiB
	sweepInterval = time.Minute
)

// sharedReplays serves the whole process, so that neither another listener nor a change of settings admits a replay.
var sharedReplays = &replayCache{limit: maxRemembered}

var (
	errReplay      = errors.New("the authenticator has been used before")
	errForgotten   = errors.New("the authenticator is older than the last that are remembered of this client")
	errReplaysFull = errors.New("too many principals have logged in lately to tell a replay")
)

// replayCache remembers authenticators until they are too old to be accepted.
//
// When it is full, the client with the most loses the older half of its own, and whatever is as old as those is
// refused from then on. So no replay is admitted, and a client that logs in without pause shuts out no other.
type replayCache struct {
	limit int

	mu      sync.Mutex // a leaf; guards the rest
	clients map[digest]*history
	size    int
	maxSkew time.Duration
	sweptAt time.Time
	saved   []byte // what save has returned, until the next change
}

// digest stands for a client's name or an authenticator.
type digest [16]byte

func digestOf(data []byte) digest {
	sum := sha256.Sum256(data)
	return digest(sum[:])
}

// history is what one client has sent. Its times are the client's, in microseconds since 1970.
type history struct {
	sentAt        map[digest]int64 // by authenticator
	forgottenUpTo int64
}

// admit records an authenticator that has been verified, unless it may have been seen before.
func (c *replayCache) admit(client string, authenticator []byte, sentAt time.Time, skew time.Duration) error {
	name, sent := digestOf([]byte(client)), digestOf(authenticator)
	c.mu.Lock()
	defer c.mu.Unlock()
	c.maxSkew = max(c.maxSkew, skew)
	if time.Since(c.sweptAt) >= sweepInterval {
		c.sweepLocked()
	}
	if c.size >= c.limit && !c.shrinkLocked() {
		return errReplaysFull
	}
	h := c.historyLocked(name)
	if _, seen := h.sentAt[sent]; seen {
		return errReplay
	}
	if sentAt.UnixMicro() <= h.forgottenUpTo {
		return errForgotten
	}
	h.sentAt[sent] = sentAt.UnixMicro()
	c.size++
	c.saved = nil
	return nil
}

func (c *replayCache) historyLocked(client digest) *history {
	if c.clients == nil {
		c.clients = map[digest]*history{}
	}
	if c.clients[client] == nil {
		c.clients[client] = &history{sentAt: map[digest]int64{}}
		c.size++
	}
	return c.clients[client]
}

func (c *replayCache) sweepLocked() {
	c.sweptAt = time.Now()
	// The margin is for a login that has passed the check of its time and waits for the lock.
	const margin = 10 * time.Second
	expired := c.sweptAt.Add(-c.maxSkew - margin).UnixMicro()
	kept := map[digest]*history{}
	for client, h := range c.clients {
		c.size -= h.forget(expired)
		if len(h.sentAt) > 0 || h.forgottenUpTo > expired {
			kept[client] = h
		} else {
			c.size--
		}
	}
	c.clients = kept
}

func (c *replayCache) shrinkLocked() bool {
	largest := new(history)
	for _, h := range c.clients {
		if len(h.sentAt) > len(largest.sentAt) {
			largest = h
		}
	}
	if len(largest.sentAt) < 2 {
		return false
	}
	times := slices.Sorted(maps.Values(largest.sentAt))
	largest.forgottenUpTo = times[(len(times)-1)/2]
	c.size -= largest.forget(largest.forgottenUpTo)
	return true
}

// forget drops what was sent up to a time, and returns how many those were.
func (h *history) forget(upTo int64) int {
	kept := map[digest]int64{} // deleting from a map would not free its memory
	for sent, sentAt := range h.sentAt {
		if sentAt > upTo {
			kept[sent] = sentAt
		}
	}
	dropped := len(h.sentAt) - len(kept)
	h.sentAt = kept
	return dropped
}
