package group

import (
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/millrace-broker/millrace/server/internal/coordinator/group/modern"
	"github.com/millrace-broker/millrace/server/internal/coordinator/statelog"
	"github.com/millrace-broker/millrace/server/internal/late"
)

// committer is who repeats a commit that got no answer: a producer, a member, or a client outside the group.
type committer struct {
	group              string
	memberID, clientID string
	producerID         int64
	producerEpoch      int16
}

func (c *Commit) committer() committer {
	if txn := c.Transaction; txn != nil {
		return committer{group: c.Group, producerID: txn.ProducerID, producerEpoch: txn.Epoch}
	}
	return committer{group: c.Group, memberID: c.Caller.MemberID, clientID: c.ClientID, producerID: -1}
}

// connections keeps a commit that was held up on an old connection from undoing later ones. It outlives the shards.
type connections struct {
	order late.Order[committer]
	// trust has the leader epoch as its round.
	trust late.Trust[committer]
	// heartbeats is apart from order, as a client may commit on another connection.
	heartbeats late.Order[committer]
}

// admitHeartbeat refuses one that may be late, if it could pass off old news as what its member owns or wants.
func (c *connections) admitHeartbeat(group string, req *modern.Heartbeat, conn late.Conn) error {
	bare := req.Epoch > 0 && req.Owned == nil && req.Topics == nil && req.Regex == nil
	if bare || c.heartbeats.Admit(committer{group: group, memberID: req.MemberID}, conn) {
		return nil
	}
	return kerr.CoordinatorLoadInProgress
}

// admitLocked refuses a commit that may be late, if it would join a transaction or move an offset back.
func (c *connections) admitLocked(log *statelog.Log, g *group, req *Commit, offsets []Offset) error {
	who := req.committer()
	if req.Transaction == nil && !slices.ContainsFunc(offsets, g.mayMoveBack) {
		c.order.Note(who, req.Conn)
		return nil
	}
	if !c.order.Admit(who, req.Conn) {
		return kerr.CoordinatorLoadInProgress
	}
	if req.Conn.InProcess() || !req.Conn.Opened.Before(log.TookOver()) {
		return nil
	}
	// The repeat may have gone to the broker that led before.
	who.producerEpoch = 0 // trust in a connection outlasts an epoch, which may be that of one transaction
	if req.Transaction == nil {
		req.Conn.Close() // a consumer need not wait for an answer, so its next commit may be as late
	} else if c.trust.Renew(who, req.Conn, int64(log.Epoch())) {
		return nil
	}
	return kerr.CoordinatorLoadInProgress
}

func (g *group) mayMoveBack(o Offset) bool {
	stored, found, stable := g.offsets.Get(o.Partition)
	return !stable || found && o.Offset.Offset < stored.Offset
}
