package delivery

import (
	"math"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/millrace-broker/millrace/internal/kafka"
	"github.com/millrace-broker/millrace/server/internal/delivery/window"
	"github.com/millrace-broker/millrace/server/internal/errcode"
)

// The session epochs that are not counts.
const (
	OpeningEpoch = 0
	ClosingEpoch = -1
)

// What a session takes besides its ids, and each of its partitions, with its part of a request that waits.
const sessionBytes, seatBytes = 512, 256

var errNoRoom = errcode.New(kerr.ShareSessionLimitReached, "group.share.max.share.sessions or millrace.max.share.delivery.bytes is used up")

type sessionKey struct{ group, member string }

// session is one member on this broker. It outlasts being opened again, and so do the member's locks.
type session struct {
	sessionKey
	holder  window.Member
	ended   atomic.Bool
	fetches atomic.Uint32

	// The table's lock guards these.
	conn       *Conn               // that opened it last, and ends it
	epoch      int32               // of the next request
	partitions []kafka.PartitionID // in order; replaced, never changed
}

func (s *session) bytes(partitions int) int {
	return sessionBytes + len(s.group) + len(s.member) + partitions*seatBytes
}

// sessions is the table of a broker's sessions.
type sessions struct {
	limit  int
	memory *budget

	mu         sync.Mutex // a leaf; guards the fields below, and each Conn's sessions
	open       map[sessionKey]*session
	lastHolder window.Member
}

func (t *sessions) count() int {
	t.mu.Lock()
	defer t.mu.Unlock()
	return len(t.open)
}

// admit returns the session of a request with its partitions. One that the request closes is out of the table.
func (t *sessions) admit(c *Conn, req *Request) (*session, []kafka.PartitionID, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	key := sessionKey{req.Group, req.Member}
	s := t.open[key]
	switch {
	case req.Epoch == OpeningEpoch && req.Fetch != nil:
		return t.openLocked(key, c, req)
	case req.Epoch == OpeningEpoch:
		return nil, nil, kerr.InvalidShareSessionEpoch
	case s == nil:
		return nil, nil, kerr.ShareSessionNotFound
	case req.Epoch == ClosingEpoch:
		t.endLocked(s)
		return s, nil, nil
	case req.Epoch != s.epoch:
		return nil, nil, kerr.InvalidShareSessionEpoch
	}
	if req.Fetch != nil {
		if err := t.seatLocked(s, amended(s.partitions, req)); err != nil {
			return nil, nil, err
		}
	}
	s.epoch = s.epoch%math.MaxInt32 + 1
	return s, s.partitions, nil
}

func (t *sessions) openLocked(key sessionKey, c *Conn, req *Request) (*session, []kafka.PartitionID, error) {
	s, partitions := t.open[key], amended(nil, req)
	if s == nil {
		t.lastHolder++
		s = &session{sessionKey: key, holder: t.lastHolder, conn: c, partitions: partitions}
		if len(t.open) >= t.limit || !t.memory.fits(s.bytes(len(partitions))) {
			return nil, nil, errNoRoom
		}
		t.memory.add(s.bytes(len(partitions)))
		t.open[key] = s
	} else if err := t.seatLocked(s, partitions); err != nil {
		return nil, nil, err
	}
	delete(s.conn.sessions, s)
	s.conn, s.epoch, c.sessions[s] = c, 1, struct{}{}
	return s, partitions, nil
}

func (t *sessions) seatLocked(s *session, partitions []kafka.PartitionID) error {
	added := (len(partitions) - len(s.partitions)) * seatBytes
	if added > 0 && !t.memory.fits(added) {
		return errNoRoom
	}
	t.memory.add(added)
	s.partitions = partitions
	return nil
}

// amended returns a session's partitions with those that a fetch names, and without those that it forgets.
func amended(partitions []kafka.PartitionID, req *Request) []kafka.PartitionID {
	partitions = including(partitions, req.Partitions)
	if len(req.Fetch.Forgotten) == 0 {
		return partitions
	}
	slices.SortFunc(req.Fetch.Forgotten, kafka.PartitionID.Compare)
	return slices.Clone(slices.DeleteFunc(slices.Clone(partitions), func(id kafka.PartitionID) bool { return holds(req.Fetch.Forgotten, id) }))
}

// including returns an ordered list with the named partitions in it, which is a copy if it differs.
func including(ordered []kafka.PartitionID, named []Partition) []kafka.PartitionID {
	all := slices.Clip(ordered)
	for _, p := range named {
		if !holds(ordered, p.ID) {
			all = append(all, p.ID)
		}
	}
	if len(all) == len(ordered) {
		return ordered
	}
	slices.SortFunc(all, kafka.PartitionID.Compare)
	return slices.Clone(slices.Compact(all))
}

func holds(ordered []kafka.PartitionID, id kafka.PartitionID) bool {
	_, found := slices.BinarySearchFunc(ordered, id, kafka.PartitionID.Compare)
	return found
}

func (t *sessions) endLocked(s *session) {
	s.ended.Store(true)
	delete(t.open, s.sessionKey)
	delete(s.conn.sessions, s)
	t.memory.add(-s.bytes(len(s.partitions)))
}

// endAll ends the sessions of a connection, and returns them.
func (t *sessions) endAll(c *Conn) (ended []*session) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for s := range c.sessions {
		t.endLocked(s)
		ended = append(ended, s)
	}
	return ended
}
