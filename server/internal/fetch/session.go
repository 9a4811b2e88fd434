package fetch

import (
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/millrace-broker/millrace/engine"
	"github.com/millrace-broker/millrace/internal/kafka"
	"github.com/millrace-broker/millrace/internal/wire"
)

// A session reads all its partitions every rescanInterval, to notice what no
// change announces, such as a log start that retention has moved.
const rescanInterval = 5 * time.Second

// untold differs from all real bounds, so that the client hears the next ones.
var untold = engine.Bounds{HighWatermark: -1}

// session remembers a client's partitions, so that requests and responses name only what changed.
type session struct {
	cursorSet
	service   *Service
	id, epoch int32
	byID      bool
	replicaID int32
	cursors   map[wire.FetchKey]*Cursor
	// room is the most cursors that it has had. Its tables never shrink, so that is what it is charged for.
	room      int
	scannedAt time.Time
	served    []*Cursor
}

// openSession returns nil if there is no room for one.
func (s *Service) openSession(req *wire.FetchRequest) *session {
	slots := s.Settings.MaxSessions
	if req.ReplicaID >= 0 && slots > 0 {
		slots = math.MaxInt // consumers must not crowd out replication
	}
	if len(req.Partitions) == 0 || !reserve(&s.sessions, 1, slots) {
		return nil
	}
	opened := &session{
		service: s, id: 1 + rand.Int32N(math.MaxInt32), byID: byID(req), replicaID: req.ReplicaID,
		cursors: make(map[wire.FetchKey]*Cursor, len(req.Partitions)), scannedAt: time.Now(),
	}
	opened.watching = true
	if !opened.update(req) {
		opened.close()
		return nil
	}
	return opened
}

// check says why req cannot continue the session, which may be nil.
func (s *session) check(req *wire.FetchRequest) error {
	switch {
	case s == nil || s.id != req.SessionID || s.replicaID != req.ReplicaID:
		return kerr.FetchSessionIDNotFound
	case s.epoch != req.SessionEpoch:
		return kerr.InvalidFetchSessionEpoch
	case s.byID != byID(req):
		return kerr.FetchSessionTopicIDError
	default:
		return nil
	}
}

// update takes in a request's changes. It returns false if there is no room for them.
func (s *session) update(req *wire.FetchRequest) bool {
	for _, p := range req.Partitions {
		c := s.cursors[p.FetchKey]
		if c == nil {
			if len(p.Topic) > kafka.MaxTopicBytes || !s.makeRoom() {
				return false
			}
			c = &Cursor{set: &s.cursorSet, told: untold}
			c.FetchKey, c.Topic = p.FetchKey, strings.Clone(p.Topic)
			s.cursors[c.FetchKey] = c
		}
		if p.LeaderEpoch != c.LeaderEpoch {
			c.told = untold // a follower drops an answer that reaches it after its role has changed
		}
		c.FetchPosition = p.FetchPosition
		s.activate(c)
	}
	for _, key := range req.Forgotten {
		if c := s.cursors[key]; c != nil {
			s.drop(c)
		}
	}
	if len(req.Forgotten) > 0 {
		s.active = slices.DeleteFunc(s.active, func(c *Cursor) bool { return c.gone })
	}
	if time.Since(s.scannedAt) > rescanInterval {
		s.scannedAt = time.Now()
		for _, c := range s.cursors {
			s.activate(c)
		}
	}
	s.size, s.epoch = len(s.cursors), s.epoch%math.MaxInt32+1
	return true
}

func (s *session) makeRoom() bool {
	if len(s.cursors) < s.room {
		return true
	}
	limit := s.service.Settings.MaxSessionPartitions
	if s.replicaID >= 0 {
		limit *= 2 // consumers must not crowd out replication
	}
	if !reserve(&s.service.sessionPartitions, 1, limit) {
		return false
	}
	s.room++
	return true
}

func (s *session) drop(c *Cursor) {
	c.watch.Stop()
	c.gone = true
	delete(s.cursors, c.FetchKey)
}

// finish notes what the client was told, and lets quiet partitions sleep.
// Those that got records go to the back, so that none is starved of the budget.
func (s *session) finish() {
	waiting := s.active[:0]
	for _, c := range s.active {
		// A follower that is told to cut its log takes no bounds from that answer.
		c.told = c.Range.Bounds
		if c.Err != nil || c.Diverging != nil {
			c.told = untold
		}
		switch {
		case c.Range.Len() > 0:
			s.served = append(s.served, c)
		case c.unfinished():
			waiting = append(waiting, c)
		default:
			c.active = false
		}
		c.Range.Release()
	}
	waiting = append(waiting, s.served...)
	s.active, s.served = waiting, s.served[:0]
}

func (s *session) close() {
	for _, c := range s.cursors {
		s.drop(c)
	}
	s.service.sessionPartitions.Add(-int64(s.room))
	s.service.sessions.Add(-1)
}
