package voter

import (
	"context"
	"errors"
	"fmt"
	"log/slog"

	"github.com/millrace-broker/millrace/internal/quorum"
	"github.com/millrace-broker/millrace/internal/sched"
	"github.com/millrace-broker/millrace/internal/store"
	"github.com/millrace-broker/millrace/internal/store/znode"
)

// Origin says where a copy comes from.
type Origin struct {
	// Quorums has the ids of those that the copy's own has replaced, and last that one's.
	Quorums []string
	// Rank orders it among the other voters' copies. Each quorum counts its entries anew, so a later one comes first.
	Rank quorum.Rank
	// Voters is how many members the copy knows of. An only one's is never behind.
	Voters int
}

// ReadCopy shows read the copy of a stopped voter, whose directory the caller has locked. The copy lacks what the voter
// had not heard to be committed.
func ReadCopy(ctx context.Context, dir quorum.Dir, node int32, log *slog.Logger, read func(store.Reader) error) (Origin, error) {
	m, err := openMember(ctx, memberOptions{self: quorum.Member{Node: node}, dir: dir.Copy(), log: log})
	if err != nil {
		return Origin{}, fmt.Errorf("open %s: %w", dir.Copy(), err)
	}
	for _, other := range m.Cluster().Members() {
		m.CutPeer(other.ID)
	}
	m.Start() // to apply the end of its log
	defer m.within(stopTime, m.HardStop)
	for applied := ^uint64(0); applied != m.AppliedIndex() || applied < m.CommittedIndex(); {
		applied = m.AppliedIndex()
		if err := errors.Join(sched.Sleep(ctx, 2*tick), context.Cause(m.halted)); err != nil {
			return Origin{}, err
		}
	}
	replaced, err := znode.ReplacedQuorums(ctx, m.copy)
	if err != nil {
		return Origin{}, err
	}
	rank := quorum.Rank{Epoch: int64(len(replaced)), Offset: int64(m.AppliedIndex())}
	return Origin{Quorums: append(replaced, m.quorum()), Rank: rank, Voters: len(m.Cluster().Members())}, read(m.copy)
}
