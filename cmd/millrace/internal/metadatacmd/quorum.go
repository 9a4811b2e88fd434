package metadatacmd

import (
	"context"
	"errors"
	"fmt"
	"log/slog"

	"github.com/millrace-broker/millrace/internal/config"
	"github.com/millrace-broker/millrace/internal/quorum"
	"github.com/millrace-broker/millrace/internal/quorum/seat"
	"github.com/millrace-broker/millrace/internal/quorum/voter"
	"github.com/millrace-broker/millrace/internal/store"
	"github.com/millrace-broker/millrace/internal/store/embedded"
	"github.com/millrace-broker/millrace/internal/store/znode"
)

// openQuorum returns the quorum if that works. Otherwise it returns what a stopped voter has: its copy, which can only
// be read, or else its seed, with which the quorum will be founded.
func openQuorum(ctx context.Context, settings *config.Broker, use access, log *slog.Logger) (opened brokerStore, err error) {
	visitor, err := seat.Visit(settings, log)
	if err != nil {
		return opened, err
	}
	survey, own := visitor.Look(ctx), settings.Quorum()
	status := survey.Status(own.Voters)
	if _, led := survey.Leader(); led {
		ctx, cancel := context.WithTimeout(ctx, own.SessionTimeout)
		defer cancel()
		session, err := visitor.Connect(ctx, survey)
		if err != nil {
			return opened, fmt.Errorf("the quorum does not serve (%v): %w", status, err)
		}
		return brokerStore{Store: session, name: "the quorum", close: session.Close}, nil
	}
	if !own.IsVoter {
		return opened, fmt.Errorf("the quorum has no leader (%v); start its voters, or run this on one that is stopped", status)
	}
	dir := quorum.DirOf(own)
	lock, err := dir.Lock()
	if err != nil {
		return opened, err
	}
	hasCopy, err := dir.HasCopy()
	switch {
	case err != nil:
	case hasCopy && use != writing:
		var origin voter.Origin
		if opened, origin, err = readCopy(ctx, own, log); err == nil && origin.Voters > 1 && use != readingAnyCopy {
			err = fmt.Errorf("the quorum has no leader, and this voter's copy, one of %d, may lack changes to topics, retention and ACLs; "+
				"start the voters, or add --this-copy on the one that stopped last", origin.Voters)
		}
	case hasCopy || survey.HasMembers():
		err = fmt.Errorf("the quorum has been founded, and has no leader (%v); start its voters, or see `millrace quorum recover`", status)
	default:
		opened, err = openSeed(ctx, dir, quorum.Rank{})
	}
	if err != nil {
		return opened, errors.Join(err, lock.Close())
	}
	return opened.alsoClosing(lock), nil
}

// readCopy returns a stopped voter's copy as a store in memory.
func readCopy(ctx context.Context, own config.Quorum, log *slog.Logger) (brokerStore, voter.Origin, error) {
	dir, inMemory := quorum.DirOf(own), embedded.InMemory().Connect()
	origin, err := voter.ReadCopy(ctx, dir, own.Node, log, func(tree store.Reader) error {
		snap, err := takeSnapshot(ctx, tree)
		if err != nil || !snap.paths()[znode.ClusterIDPath] {
			return err
		}
		return snap.writeTo(ctx, inMemory, nil)
	})
	return brokerStore{Store: inMemory, name: dir.Copy(), close: inMemory.Close}, origin, err
}

// openSeed makes a seed of whatever is written. One that has a cluster's metadata outranks one that has only users.
func openSeed(ctx context.Context, dir quorum.Dir, rank quorum.Rank) (brokerStore, error) {
	tree, err := dir.OpenSeed()
	if err != nil {
		return brokerStore{}, err
	}
	held, err := dir.SeedRank()
	if held != nil && held.Compare(rank) > 0 {
		rank = *held
	}
	if err == nil {
		err = dir.RankSeed(rank) // at once, so that a voter does not pass over an import that was interrupted
	}
	if err != nil {
		return brokerStore{}, errors.Join(err, tree.Close())
	}
	s := tree.Connect()
	var prefer func() error
	if rank != (quorum.Rank{}) { // A seed that starts from nothing must not displace one with settings and ACLs.
		prefer = func() error { return dir.RankSeed(rank.Preferred()) }
	}
	return brokerStore{Store: s, name: dir.SeedDir(), prefer: prefer, close: func() error {
		written, listErr := s.Children(ctx, "/")
		_, whole, readErr := s.Exists(ctx, znode.ClusterIDPath)
		switch err := errors.Join(listErr, readErr, tree.Close()); {
		case err != nil:
			return err
		case len(written) == 0:
			return dir.DropSeed()
		case whole && rank == quorum.Rank{}:
			return dir.RankSeed(quorum.Rank{Offset: 1})
		}
		return nil
	}}, nil
}
