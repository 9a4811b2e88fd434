package fetch

import (
	"sync"
	"sync/atomic"

	"github.com/millrace-broker/millrace/engine"
	"github.com/millrace-broker/millrace/internal/sched"
	"github.com/millrace-broker/millrace/internal/wire"
	"github.com/millrace-broker/millrace/server/internal/metadata"
	"github.com/millrace-broker/millrace/server/internal/replica"
)

// Cursor is a client's place in one partition, and what was read there.
type Cursor struct {
	wire.FetchPartition
	replica.Fetched
	Err error
	// Partition is nil if this broker does not host it.
	Partition *replica.Partition

	set    *cursorSet
	watch  replica.Watch
	queued atomic.Bool // in set.changed
	active bool        // in set.active
	gone   bool        // dropped from its session
	told   engine.Bounds
	// sentFrom is the offset of its last records, if sent is set.
	sentFrom int64
	sent     bool
}

// Changed queues the cursor to be read, and wakes its fetch if the change may complete it.
func (c *Cursor) Changed(change replica.Change) {
	set := c.set
	if change&set.notes == 0 {
		return
	}
	if !c.queued.Swap(true) {
		set.mu.Lock()
		set.changed = append(set.changed, c)
		set.mu.Unlock()
	}
	if change&set.wakes != 0 {
		set.wake.Raise()
	}
}

// Sending notes that the cursor's records go out. A reader that refuses them asks for the same offset again,
// often with a new cursor, so the partition does the counting.
func (c *Cursor) Sending(toFollower bool) {
	if !c.sent || c.sentFrom == c.Offset {
		c.Partition.Served(c.Offset, c.Range.Len(), toFollower)
	}
	c.sent, c.sentFrom = true, c.Offset
}

// redirected reports whether the client is told to go elsewhere, or to cut its log.
func (c *Cursor) redirected() bool {
	return c.Diverging != nil || c.Preferred != metadata.NoBroker
}

// hasNews reports whether a session's client must hear of this partition.
func (c *Cursor) hasNews() bool {
	now := c.Range.Bounds
	return c.Err != nil || c.Range.Len() > 0 || c.redirected() ||
		now.HighWatermark != c.told.HighWatermark || now.LastStable != c.told.LastStable || now.Start != c.told.Start
}

// unfinished reports whether the partition must be read again even if nothing happens to it.
func (c *Cursor) unfinished() bool {
	return c.Err != nil || c.redirected() || c.OutOfSync || c.Called || c.Offset < c.Range.Bounds.End
}

// cursorSet is the partitions of one request, or of one session.
type cursorSet struct {
	active   []*Cursor // those that the next round reads, in order
	size     int
	watching bool

	// These are fixed while any cursor is watching.
	notes, wakes replica.Change
	wake         sched.Signal

	mu      sync.Mutex // guards changed; a leaf, taken under partitions' locks
	changed []*Cursor
}

// listen chooses the changes that matter to the reader.
func (s *cursorSet) listen(isolation engine.Isolation, servesConsumers bool) {
	s.wakes = replica.RoleChanged | replica.HighWatermarkMoved
	s.notes = s.wakes | replica.StartMoved
	if isolation != engine.ReadToEnd {
		return
	}
	s.notes |= replica.Appended | replica.RollCalled
	// A follower can learn the high watermark with the next records, unless consumers wait for it there.
	s.wakes = s.notes
	if !servesConsumers {
		s.wakes &^= replica.HighWatermarkMoved
	}
}

func (s *cursorSet) activate(c *Cursor) {
	if !c.active && !c.gone {
		c.active = true
		s.active = append(s.active, c)
	}
}

func (s *cursorSet) absorbChanges() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, c := range s.changed {
		c.queued.Store(false)
		s.activate(c)
	}
	clear(s.changed)
	s.changed = s.changed[:0]
}

func (s *cursorSet) releaseRanges() {
	for _, c := range s.active {
		c.Range.Release()
	}
}
