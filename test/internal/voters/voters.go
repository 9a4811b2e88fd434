// Package voters lets a test look into the quorum of real processes. It is apart from package harness, as it links etcd.
package voters

import (
	"errors"
	"log/slog"
	"testing"

	"github.com/millrace-broker/millrace/internal/config"
	"github.com/millrace-broker/millrace/internal/quorum"
	"github.com/millrace-broker/millrace/internal/quorum/seat"
	"github.com/millrace-broker/millrace/internal/store"
	"github.com/millrace-broker/millrace/test/internal/harness"
)

// Quorum is seen as a command sees it.
type Quorum struct {
	tb      testing.TB
	visitor seat.Visitor
	listed  []config.Voter
}

// Of returns the quorum that a node's settings name.
func Of(tb testing.TB, node *harness.Broker) Quorum {
	tb.Helper()
	settings, _, err := config.Load(config.Sources{File: node.PropertiesFile(), Overrides: []string{"broker.session.timeout.ms=18000"}})
	harness.Check(tb, err)
	visitor, err := seat.Visit(settings, slog.New(slog.DiscardHandler))
	harness.Check(tb, err)
	return Quorum{tb, visitor, settings.Quorum().Voters}
}

// Status asks every voter.
func (q Quorum) Status() quorum.Status { return q.visitor.Look(q.tb.Context()).Status(q.listed) }

// Whole is nil if there is a leader, and every voter votes.
func (q Quorum) Whole() error {
	if status := q.Status(); !status.Works() || status.Health().Trouble != nil {
		return errors.New(status.String())
	}
	return nil
}

// AwaitWhole returns the leader's id.
func (q Quorum) AwaitWhole() (leader int32) {
	q.tb.Helper()
	for leader = quorum.NoLeader; leader == quorum.NoLeader; leader = q.Status().Leader {
		harness.Eventually(q.tb, "every voter to vote", q.Whole)
	}
	return leader
}

// Connect opens a session that lasts as long as the test.
func (q Quorum) Connect() store.Store {
	q.tb.Helper()
	q.AwaitWhole()
	session, err := q.visitor.Connect(q.tb.Context(), q.visitor.Look(q.tb.Context()))
	harness.Check(q.tb, err)
	q.tb.Cleanup(func() { harness.Check(q.tb, session.Close()) })
	return session
}
