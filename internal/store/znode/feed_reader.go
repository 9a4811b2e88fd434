package znode

import (
	"context"
	"fmt"

	"github.com/millrace-broker/millrace/internal/store"
)

// FeedReader reads a feed whose notifications stay in place. Listing them all for each new one would take
// quadratic time, so it asks for the next numbers, and lists only if the count of children does not agree.
type FeedReader struct {
	Feed Feed

	// The feed as last read. If oldest is empty, nothing is known.
	oldest   string // While it is there, nothing has been purged.
	newest   int64
	children int
}

// After is [Feed.After]. It is quick if sequence is the highest that it has returned.
func (r *FeedReader) After(ctx context.Context, s store.Store, sequence int64) ([]Notification, error) {
	if r.oldest != "" && sequence == r.newest {
		if found, complete, err := r.readNext(ctx, s); complete || err != nil {
			return found, err
		}
	}
	r.oldest = ""
	listed, children, err := r.Feed.list(ctx, s)
	if err != nil {
		return nil, err
	}
	if len(listed) > 0 {
		r.oldest, r.newest, r.children = listed[0].Path, listed[len(listed)-1].Sequence, children
	}
	return readAfter(ctx, s, listed, sequence)
}

// readNext reports whether the children that have been added are the notifications with the next numbers.
func (r *FeedReader) readNext(ctx context.Context, s store.Store) (found []Notification, complete bool, err error) {
	const rounds = 3 // So that a steady stream cannot keep it from returning.
	for range rounds {
		added, err := r.countAdded(ctx, s)
		if err != nil || added < 0 {
			return nil, false, err
		}
		// One more than the count says, which may have come since or have been offset by a removal.
		next := make([]Notification, added+1)
		for i := range next {
			next[i] = r.Feed.numbered(r.newest + 1 + int64(i))
		}
		read, err := readAfter(ctx, s, next, r.newest)
		if err != nil || len(read) < added || len(read) > 0 && read[len(read)-1].Sequence != r.newest+int64(len(read)) {
			return nil, false, err
		}
		found = append(found, read...)
		r.newest += int64(len(read))
		r.children += len(read)
		if len(read) == added {
			return found, true, nil
		}
	}
	return nil, false, nil
}

// countAdded returns how many children are new. It is negative if some are known to be gone.
func (r *FeedReader) countAdded(ctx context.Context, s store.Store) (int, error) {
	root, _, err := s.Exists(ctx, r.Feed.Root)
	if err != nil {
		return -1, err
	}
	if _, exists, err := s.Exists(ctx, r.oldest); err != nil || !exists {
		return -1, err
	}
	return int(root.NumChildren) - r.children, nil
}

func (f Feed) numbered(sequence int64) Notification {
	return Notification{Path: fmt.Sprintf("%s/%s%010d", f.Root, f.Prefix, sequence), Sequence: sequence}
}
