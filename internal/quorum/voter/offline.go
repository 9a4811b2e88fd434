package voter

import (
	"context"
	"errors"
	"fmt"
	"log/slog"

	"github.com/millrace-broker/millrace/internal/quorum"
	"github.com/millrace-broker/millrace/internal/sched"
	"github.com/millrace-broker/millrace/internal/store"
)

// ReadCopy shows read the copy of a stopped voter, whose directory the caller has locked. The copy lacks what the voter
// had not heard to be committed. The rank orders it among the other voters' copies.
func ReadCopy(ctx context.Context, dir quorum.Dir, node int32, log *slog.Logger, read func(store.Reader) error) (quorum.Rank, error) {
	m, err := openMember(ctx, memberOptions{self: quorum.Member{Node: node}, dir: dir.Copy(), log: log})
	if err != nil {
		return quorum.Rank{}, fmt.Errorf("open %s: %w", dir.Copy(), err)
	}
	for _, other := range m.Cluster().Members() {
		m.CutPeer(other.ID)
	}
	m.Start() // to apply the end of its log
	defer m.within(stopTime, m.HardStop)
	for applied := ^uint64(0); applied != m.AppliedIndex() || applied < m.CommittedIndex(); {
		applied = m.AppliedIndex()
		if err := errors.Join(sched.Sleep(ctx, 2*tick), context.Cause(m.halted)); err != nil {
			return quorum.Rank{}, err
		}
	}
	return quorum.Rank{Offset: int64(m.AppliedIndex())}, read(m.copy)
}
