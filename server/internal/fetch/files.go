package fetch

import (
	"slices"
	"strings"

	"github.com/millrace-broker/millrace/internal/wire"
	"github.com/millrace-broker/millrace/server/internal/replica"
)

// fileShare bounds the files that one reply holds. It holds one for each partition
// with records until it is sent, and the peer decides how long that takes.
type fileShare struct {
	replicas   *replica.Manager
	follower   bool
	held       int
	passedOver *Cursor // the first that had records and got no file
}

func (p *poll) newFileShare() fileShare {
	return fileShare{replicas: p.service.Replicas, follower: p.template.Follower >= 0}
}

// allowsAnother lets a reply take half of the files that are free, so that there are some for the next.
// Half of all are kept from consumers, but for the first of each reply. A follower always gets its first.
func (s *fileShare) allowsAnother() bool {
	inUse, limit := s.replicas.FilesInUse()
	free := limit - inUse
	switch {
	case s.follower:
		return s.held == 0 || s.held < free
	case s.held == 0:
		return free > 0
	default:
		return s.held < free-limit/2
	}
}

func (s *fileShare) count(c *Cursor) {
	if c.Range.Len() > 0 {
		s.held++
	}
}

func (s *fileShare) passOver(c *Cursor) {
	if s.passedOver == nil && c.Err == nil && c.Range.More {
		s.passedOver = c
	}
}

// turn is the partition at which the next fetch without a session begins to read. Some clients always
// name their partitions in one order, and would never get the last. A session reorders its own.
type turn struct {
	key   wire.FetchKey
	given bool
}

// give takes nil if no partition was passed over.
func (t *turn) give(c *Cursor) {
	*t = turn{}
	if c != nil {
		t.key, t.given = c.FetchKey, true
		t.key.Topic = strings.Clone(c.Topic) // It points into the request's buffer.
	}
}

func (t *turn) find(cursors []*Cursor) int {
	if !t.given {
		return 0
	}
	return max(slices.IndexFunc(cursors, func(c *Cursor) bool { return c.FetchKey == t.key }), 0)
}
