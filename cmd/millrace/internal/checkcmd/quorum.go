package checkcmd

import (
	"context"
	"errors"
	"strings"

	"github.com/millrace-broker/millrace/internal/quorum"
	"github.com/millrace-broker/millrace/internal/quorum/seat"
	"github.com/millrace-broker/millrace/internal/vfs"
)

func (c *checker) checkQuorum(ctx context.Context) {
	own := c.settings.Quorum()
	if locked, _ := vfs.IsLocked(quorum.DirOf(own).LockFile()); locked {
		c.running = true
	}
	visitor, err := seat.Visit(c.settings, nil)
	if !c.passes(err, seat.CheckDirs(own)) {
		return
	}
	if own.SecretFile == "" && own.TLS == nil {
		c.addf(levelWarning, "the quorum is open to whoever reaches a controller listener, as the brokers are; "+
			"millrace.quorum.secret.file would close it")
	}
	if c.offline {
		c.addf(levelSkipped, "the voters at %s are not asked, because of --offline", strings.Join(quorum.Addresses(own.Voters), ", "))
		return
	}
	survey := visitor.Look(ctx)
	status := survey.Status(own.Voters)
	switch {
	case errors.Is(survey.Err(), quorum.ErrKafka):
		c.passes(survey.Err())
	case status.Leader == quorum.NoLeader && own.IsVoter && len(own.Voters) == 1:
		c.addf(levelOK, "this node is the quorum's only listed voter")
	case status.Leader == quorum.NoLeader:
		c.addf(levelSkipped, "the quorum has no leader, and start-up would wait for one: %v", status)
	default:
		c.addf(levelOK, "the quorum works: %v", status)
		if !c.settings.IsBroker() {
			return
		}
		if session, err := visitor.Connect(ctx, survey); c.passes(err) {
			c.checkStore(ctx, session)
			c.passes(session.Close())
		}
	}
}
