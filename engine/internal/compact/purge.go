package compact

import (
	"maps"
	"math"
	"math/rand/v2"
	"sync"
	"time"
)

// To purge is to remove a tombstone or a transaction marker. A copy that holds what the tombstone deleted, or
// what the marker aborted, is wrong for good if its source purges before the copy has got that far.

// PurgeGuard keeps what the replicas that are catching up have yet to copy. None of it outlives the process.
type PurgeGuard struct {
	mu       sync.Mutex // Never held with another lock.
	purgedTo int64
	holders  map[int32]holder
}

type holder struct {
	id, offset int64
	expires    time.Time
}

// Release ends a replica's hold, if it has one.
func (g *PurgeGuard) Release(replica int32) {
	g.mu.Lock()
	defer g.mu.Unlock()
	delete(g.holders, replica)
}

// Hold keeps the tombstones and markers from offset on for a replica, until it expires. The id stays the same for as
// long as nothing has been purged ahead of the replica, and nothing has been purged from purgedTo on.
func (g *PurgeGuard) Hold(replica int32, offset int64, expires time.Time) (id, purgedTo int64) {
	g.mu.Lock()
	defer g.mu.Unlock()
	h, found := g.holders[replica]
	if !found || offset < h.offset {
		h.id = 1 + rand.Int64N(math.MaxInt64)
	}
	h.offset, h.expires = offset, expires
	if g.holders == nil {
		g.holders = map[int32]holder{}
	}
	g.holders[replica] = h
	return h.id, g.purgedTo
}

// holds reports whether a replica has yet to copy offset.
func (g *PurgeGuard) holds(offset int64, now time.Time) bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.holdsLocked(offset, now)
}

func (g *PurgeGuard) holdsLocked(offset int64, now time.Time) bool {
	for _, h := range g.holders {
		if h.offset <= offset && now.Before(h.expires) {
			return true
		}
	}
	return false
}

// purge reports whether the record at offset may go, and if so counts it as gone.
func (g *PurgeGuard) purge(offset int64, now time.Time) bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.holdsLocked(offset, now) {
		return false
	}
	maps.DeleteFunc(g.holders, func(_ int32, h holder) bool { return h.offset <= offset })
	g.purgedTo = max(g.purgedTo, offset+1)
	return true
}

// Presume notes that an earlier process, or another broker, may have purged below end.
func (g *PurgeGuard) Presume(end int64) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.purgedTo = max(g.purgedTo, end)
}
