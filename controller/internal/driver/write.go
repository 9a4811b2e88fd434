package driver

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/millrace-broker/millrace/internal/store"
	"github.com/millrace-broker/millrace/internal/store/znode"
)

// change is operations that succeed or fail together.
type change = []store.Op

// maxPackBytes bounds a transaction that holds several changes. It is an eighth of what ZooKeeper
// accepts, which leaves room for a chroot in every path.
const maxPackBytes = 128 << 10

// write applies changes behind the term's fence. The stages go in order, and the changes within
// one in any order. It returns, for each change of the last stage, why the store refused it or nil.
//
// Changes are packed into few transactions, since each costs an fsync. They do not depend on each
// other's success: those of a pack that fails are tried again one by one.
func (d *Driver) write(ctx context.Context, stages ...[]change) (refusals []error, err error) {
	last := stages[len(stages)-1]
	if all := store.Pack(slices.Concat(stages...), maxPackBytes); len(all) == 1 && len(all[0]) > len(last) {
		refusals, err := d.transact(ctx, all)
		if err != nil || refusals[0] == nil {
			return make([]error, len(last)), err
		}
	}
	for _, stage := range stages {
		if refusals, err = d.writeStage(ctx, stage); err != nil {
			return nil, err
		}
	}
	return refusals, nil
}

func (d *Driver) writeStage(ctx context.Context, changes []change) ([]error, error) {
	packs := store.Pack(changes, maxPackBytes)
	packRefusals, err := d.transact(ctx, packs)
	if err != nil {
		return nil, err
	}
	refusals := make([]error, 0, len(changes))
	var singles [][]change
	var positions []int
	for i, p := range packs {
		for _, c := range p {
			if packRefusals[i] != nil && len(p) > 1 {
				singles = append(singles, []change{c})
				positions = append(positions, len(refusals))
			}
			refusals = append(refusals, packRefusals[i])
		}
	}
	singleRefusals, err := d.transact(ctx, singles)
	for i, refusal := range singleRefusals {
		refusals[positions[i]] = refusal
	}
	return refusals, err
}

// transact is the only place where the controller writes to the store during its term.
func (d *Driver) transact(ctx context.Context, packs [][]change) (refusals []error, err error) {
	if len(packs) == 0 {
		return nil, nil
	}
	txns := make([][]store.Op, len(packs))
	for i, p := range packs {
		txns[i] = append([]store.Op{d.Term.Fence()}, slices.Concat(p...)...)
	}
	refusals = make([]error, len(txns))
	for i, outcome := range d.Store.MultiEach(ctx, txns) {
		_, refused := errors.AsType[*store.OpError](outcome.Err)
		switch {
		case znode.Deposed(outcome.Err):
			return nil, ErrDeposed
		case refused || errors.Is(outcome.Err, store.ErrTooLarge):
			refusals[i] = outcome.Err
		case outcome.Err != nil:
			return nil, fmt.Errorf("write to the metadata store: %w", outcome.Err)
		}
	}
	return refusals, nil
}
