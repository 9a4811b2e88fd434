package engine

import (
	"maps"
	"math"
	"math/rand/v2"
	"sync"
	"time"
)

// To purge is to remove a tombstone or a transaction marker. A copy that holds what the tombstone deleted, or
// what the marker aborted, is wrong for good if its source purges before the copy has got that far.

// Hold is a log's promise to a replica that is catching up with it.
type Hold struct {
	// ID stays the same for as long as nothing has been purged ahead of the replica.
	ID int64
	// PurgedTo is an offset from which nothing has been purged.
	PurgedTo int64
}

// purgeGuard keeps what the replicas that are catching up have yet to copy. None of it outlives the process.
type purgeGuard struct {
	mu       sync.Mutex // Never held with another lock.
	purgedTo int64
	holders  map[int32]holder
}

type holder struct {
	id, offset int64
	expires    time.Time
}

// Hold keeps the tombstones and markers from offset on, for a replica that has just read there.
// It lapses after Config.DeleteRetention or patience, whichever is longer, unless it is called again.
func (l *Log) Hold(replica int32, offset int64, patience time.Duration) Hold {
	return l.purges.hold(replica, offset, time.Now().Add(max(patience, l.config.Load().DeleteRetention)))
}

// ReleaseHold ends the Hold of a replica that has caught up, if it has one.
func (l *Log) ReleaseHold(replica int32) {
	l.purges.mu.Lock()
	defer l.purges.mu.Unlock()
	delete(l.purges.holders, replica)
}

func (g *purgeGuard) hold(replica int32, offset int64, expires time.Time) Hold {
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
	return Hold{ID: h.id, PurgedTo: g.purgedTo}
}

// holds reports whether a replica has yet to copy offset.
func (g *purgeGuard) holds(offset int64, now time.Time) bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.holdsLocked(offset, now)
}

func (g *purgeGuard) holdsLocked(offset int64, now time.Time) bool {
	for _, h := range g.holders {
		if h.offset <= offset && now.Before(h.expires) {
			return true
		}
	}
	return false
}

// purge reports whether the record at offset may go, and if so counts it as gone.
func (g *purgeGuard) purge(offset int64, now time.Time) bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.holdsLocked(offset, now) {
		return false
	}
	maps.DeleteFunc(g.holders, func(_ int32, h holder) bool { return h.offset <= offset })
	g.purgedTo = max(g.purgedTo, offset+1)
	return true
}

// presume notes that an earlier process, or another broker, may have purged below end.
func (g *purgeGuard) presume(end int64) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.purgedTo = max(g.purgedTo, end)
}
