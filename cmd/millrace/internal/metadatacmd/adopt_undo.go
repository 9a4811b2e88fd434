package metadatacmd

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"

	"github.com/millrace-broker/millrace/internal/metaprops"
	"github.com/millrace-broker/millrace/internal/quorum/voter"
	"github.com/millrace-broker/millrace/internal/store"
	"github.com/millrace-broker/millrace/internal/store/znode"
	"github.com/millrace-broker/millrace/internal/vfs"
)

// undo takes the steps of adopt backwards.
func (n *kraftNode) undo(ctx context.Context, execute bool) (adoptReport, error) {
	report := n.newReport(undoable)
	if err := n.checkNothingWritten(ctx, execute); err != nil || !execute {
		return report, err
	}
	for _, dir := range slices.Backward(n.dirs) {
		if err := metaprops.GiveBack(vfs.OS{}, dir); err != nil {
			return report, fmt.Errorf("the undo is incomplete, and can be run again: %w", err)
		}
	}
	report.Outcome = undone
	// The copy goes in one step, as half of one could not be read to check a second undo.
	return report, errors.Join(n.own.SetAside(), os.RemoveAll(string(n.own)), vfs.OS{}.SyncDir(n.quorum.Dir))
}

// checkNothingWritten refuses if this node can tell that Kafka's metadata is out of date. One that was never started
// cannot. But a broker serves only after a write to a majority of the voters, and Kafka cannot run without those.
func (n *kraftNode) checkNothingWritten(ctx context.Context, locked bool) error {
	const stale = "%s, so Kafka's metadata is out of date, and Kafka could lose records; the way back is MirrorMaker 2"
	if served, err := n.own.HasServed(); err != nil {
		return err
	} else if served {
		return fmt.Errorf(stale, "this node's broker has joined the cluster")
	}
	// A recovered quorum looks like a new one, whatever has been written.
	if replaced, err := n.own.HasSetAside(); err != nil {
		return err
	} else if replaced && n.adopted[n.quorum.Dir] {
		return fmt.Errorf(stale, "this voter's copy has been replaced since the adoption")
	}
	for _, seen := range n.visitor.Look(ctx) {
		if seen.Err == nil {
			return fmt.Errorf("a voter of Millrace's runs at %s; stop the whole cluster first", seen.Address)
		}
	}
	if hasCopy, err := n.own.HasCopy(); !hasCopy {
		return err
	}
	if !locked {
		lock, err := n.own.Lock()
		if err != nil {
			return err
		}
		defer func() { _ = errors.Join(n.tidyOwnDir(), lock.Close()) }() // The answer stands, and --execute does it again.
	}
	_, err := voter.ReadCopy(ctx, n.own, n.quorum.Node, n.log, func(tree store.Reader) error {
		// The first broker to start removes the mark of an import. A copy that has no cluster id was never filled.
		nodes := tree.GetEach(ctx, []string{znode.ClusterIDPath, znode.ImportedPath})
		switch cluster, mark := nodes[0].Err, nodes[1].Err; {
		case errors.Is(cluster, store.ErrNoNode):
			return nil
		case errors.Is(mark, store.ErrNoNode):
			return fmt.Errorf(stale, "a broker has joined the cluster")
		default:
			return errors.Join(cluster, mark)
		}
	})
	return err
}
