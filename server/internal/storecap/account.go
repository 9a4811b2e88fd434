package storecap

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/millrace-broker/millrace/internal/store"
	"github.com/millrace-broker/millrace/internal/store/znode"
)

const (
	nodesPerRead = 256
	// recountInterval is the least time between two counts of a kind that is full.
	recountInterval = time.Second
)

var errFull = errors.New("full")

// account is what one kind takes. It hears neither of deletions nor of other brokers' writes, so it counts
// the store again before it refuses, and each time that an eighth of the limit has been added.
type account struct {
	kind
	store store.Store
	limit int64

	turn           chan struct{} // a lock that a request can give up on; it guards the fields below
	used           int64
	addedSince     int64     // the last count
	recountAllowed time.Time // zero until the first count
}

func newAccount(s store.Store, k kind, limit int64) *account {
	return &account{kind: k, store: s, limit: limit, turn: make(chan struct{}, 1)}
}

func (a *account) take(ctx context.Context, bytes int64) error {
	select {
	case a.turn <- struct{}{}:
		defer func() { <-a.turn }()
	case <-ctx.Done():
		return ctx.Err()
	}
	due := a.recountAllowed.IsZero() || a.addedSince > a.limit/8 || a.used+bytes > a.limit
	if began := time.Now(); due && !began.Before(a.recountAllowed) {
		used, err := a.count(ctx, a.roots, 0)
		if err != nil {
			return fmt.Errorf("count the %s: %w", a.name, err)
		}
		// However large the store is, counting takes at most a tenth of the time.
		a.recountAllowed = time.Now().Add(max(recountInterval, 9*time.Since(began)))
		a.used, a.addedSince = used, 0
	}
	if a.used+bytes > a.limit {
		return errFull
	}
	a.used += bytes
	a.addedSince += bytes
	return nil
}

// count adds what is under parents to used. It stops once that is past the limit.
func (a *account) count(ctx context.Context, parents []string, used int64) (int64, error) {
	for _, parent := range parents {
		if used > a.limit {
			break
		}
		paths, err := znode.Children(ctx, a.store, parent)
		if err != nil {
			return 0, err
		}
		for i, name := range paths {
			paths[i] = store.Join(parent, name)
		}
		var inner []string
		for some := range slices.Chunk(paths, nodesPerRead) {
			if used > a.limit {
				break
			}
			for i, node := range a.store.GetEach(ctx, some) {
				// A node that is gone, or closed to this broker, takes none of its memory.
				if node.Err != nil && !errors.Is(node.Err, store.ErrNoNode) && !errors.Is(node.Err, store.ErrNoAuth) {
					return 0, node.Err
				}
				used += a.bytes(some[i], node.Data)
				if node.Stat.NumChildren > 0 {
					inner = append(inner, some[i])
				}
			}
		}
		if used, err = a.count(ctx, inner, used); err != nil {
			return 0, err
		}
	}
	return used, nil
}
