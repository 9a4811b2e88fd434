package modern

import (
	"iter"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/millrace-broker/millrace/internal/kafka"
	"github.com/millrace-broker/millrace/server/internal/coordinator/group/classic"
	"github.com/millrace-broker/millrace/server/internal/errcode"
)

// ErrNoOffsets answers a request about the committed offsets of a share group.
var ErrNoOffsets = errcode.New(kerr.GroupIDNotFound, "the group is a share group, which commits no offsets")

// Commit is a request to commit offsets.
type Commit struct {
	classic.Caller
	Epoch         int32
	Partitions    iter.Seq[kafka.PartitionID]
	Transactional bool
	// Outdated requests are too old to be told that an epoch is stale.
	Outdated bool
}

// AllowCommit says whether a caller may commit offsets. An earlier epoch of the member's
// passes for the partitions that it has had ever since (KIP-1251).
func (g *Group) AllowCommit(now time.Time, req Commit) error {
	if g.kind == Share {
		return ErrNoOffsets
	}
	// Tools commit for a group that nobody uses. Producers from before KIP-447 do not know the member.
	if req.Epoch < 0 && (len(g.members) == 0 || req.Transactional && req.Caller == classic.Caller{}) {
		return nil
	}
	m, err := g.find(classic.Caller{MemberID: req.MemberID}) // as in Kafka, only a heartbeat says that an instance is fenced
	switch {
	case err != nil:
		return err
	case req.Outdated && !m.classic():
		return errcode.New(kerr.UnsupportedVersion, "a member of the consumer protocol must commit with version 9 or later")
	}
	if err := g.checkCommitEpoch(m, req); err != nil {
		return err
	}
	if m.classic() && !req.Transactional {
		g.touch(now, m, 0)
	}
	return nil
}

func (g *Group) checkCommitEpoch(m *member, req Commit) error {
	g.recall(m, req.Epoch)
	if req.Epoch < 0 || req.Epoch > m.epoch {
		return staleEpoch(m)
	}
	if req.Epoch == m.epoch {
		return nil
	}
	for p := range req.Partitions {
		if !contains(m.assigned, p) && !contains(m.revoking, p) || req.Epoch < g.holders[p].since {
			return staleEpoch(m)
		}
	}
	return nil
}

// AllowFetch says whether a caller that names itself may read offsets.
func (g *Group) AllowFetch(memberID string, epoch int32) error {
	m, err := g.find(classic.Caller{MemberID: memberID})
	if err != nil {
		return err
	}
	g.recall(m, epoch)
	if epoch != m.epoch {
		return staleEpoch(m)
	}
	return nil
}

func staleEpoch(m *member) error {
	if m.classic() {
		return kerr.IllegalGeneration
	}
	return kerr.StaleMemberEpoch
}
