package recordlog

import (
	"runtime"
	"sync"
	"sync/atomic"
	"time"

	"github.com/millrace-broker/millrace/segment/batch"
)

// maxGroupBytes keeps a group small enough for the journal, and for a reader's cache.
const maxGroupBytes = 64 << 10

// groups lets small appends that run at the same time share a batch, which makes them cheaper to write and to read.
type groups struct {
	maxBytes int
	// commit writes a batch and syncs it.
	commit    func(batch.Batch) (end int64, err error)
	appending atomic.Int64

	mu   sync.Mutex
	open *group // Nil if none takes records.
}

type group struct {
	builder *batch.Builder
	done    chan struct{}
	first   int64
	err     error
}

// append takes records whose encoding is at most size bytes. The first of a group commits it.
func (gs *groups) append(records []Record, size int) (end int64, err error) {
	alone := gs.appending.Add(1) == 1
	defer gs.appending.Add(-1)
	if alone || size > gs.maxBytes/2 {
		return gs.commit(build(records))
	}
	now := time.Now()
	gs.mu.Lock()
	g := gs.open
	leads := g == nil || g.builder.Size()+size > gs.maxBytes
	if leads {
		g = &group{builder: builders.Get().(*batch.Builder), done: make(chan struct{})}
		gs.open = g
	}
	encode(g.builder, records, now)
	count := int64(g.builder.Count())
	gs.mu.Unlock()
	if leads {
		gs.lead(g)
	}
	<-g.done
	return g.first + count, g.err
}

func (gs *groups) lead(g *group) {
	defer close(g.done)
	// Those that are ready to run go first, for as long as they bring records.
	for count, joined := 0, true; joined; {
		runtime.Gosched()
		gs.mu.Lock()
		joined, count = g.builder.Count() > count, g.builder.Count()
		if !joined && gs.open == g {
			gs.open = nil
		}
		gs.mu.Unlock()
	}
	b := g.builder.Build()
	builders.Put(g.builder)
	end, err := gs.commit(b)
	g.first, g.err = end-int64(b.Count()), err
}

var builders = sync.Pool{New: func() any { return new(batch.Builder) }}

func build(records []Record) batch.Batch {
	b := builders.Get().(*batch.Builder)
	defer builders.Put(b)
	encode(b, records, time.Now())
	return b.Build()
}

func encode(b *batch.Builder, records []Record, now time.Time) {
	for _, r := range records {
		if r.Time.IsZero() {
			r.Time = now
		}
		b.Add(r.Time.UnixMilli(), r.Key, r.Value, r.Headers...)
	}
}

// sizeBound is no less than what the records take in a batch.
func sizeBound(records []Record) (size int) {
	const perRecord, perHeader = 40, 10
	for _, r := range records {
		size += perRecord + len(r.Key) + len(r.Value)
		for _, h := range r.Headers {
			size += perHeader + len(h.Key) + len(h.Value)
		}
	}
	return size
}
