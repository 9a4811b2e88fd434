package znode

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/millrace-broker/millrace/internal/sched"
	"github.com/millrace-broker/millrace/internal/store"
)

const (
	// notificationLifetime is how long every listener has to see a notification.
	notificationLifetime = 15 * time.Minute
	// purgeInterval spaces out the purges, as each lists the whole feed.
	purgeInterval      = time.Minute
	listenerRetryDelay = time.Second
)

// WatchNotifications calls handle with the data of each notification in a feed, one at a time and
// in order, and deletes those older than 15 minutes. The notifications that exist already are
// handled before it returns; ctx bounds only that part. A notification for which handle returns
// [store.ErrSessionExpired] is offered again; after any other error it is logged and skipped.
// stop waits for a running call of handle.
func WatchNotifications(ctx context.Context, s store.Store, feed Feed, log *slog.Logger,
	handle func(ctx context.Context, data []byte) error,
) (stop func(), err error) {
	l := &listener{store: s, feed: feed, reader: FeedReader{Feed: feed}, log: log, handle: handle, handled: -1}
	changed := sched.NewSignal()
	unwatch, err := s.WatchChildren(ctx, feed.Root, changed.Raise)
	if err != nil {
		return nil, fmt.Errorf("watch %s: %w", feed.Root, err)
	}
	if err = l.catchUp(ctx); err == nil && l.handled >= 0 {
		err = feed.purge(ctx, s)
	}
	if err != nil {
		unwatch()
		return nil, err
	}
	ctx, cancel := context.WithCancel(context.WithoutCancel(ctx))
	done := make(chan struct{})
	go func() {
		defer close(done)
		l.run(ctx, changed)
	}()
	return func() {
		unwatch()
		cancel()
		<-done
	}, nil
}

type listener struct {
	store   store.Store
	feed    Feed
	reader  FeedReader
	log     *slog.Logger
	handle  func(context.Context, []byte) error
	handled int64 // The sequence number of the last notification handled.
}

func (l *listener) run(ctx context.Context, changed sched.Signal) {
	// A full feed gets no new notifications, so purging must not wait for one.
	purges := time.NewTicker(purgeInterval)
	defer purges.Stop()
	var retry <-chan time.Time
	for {
		purgeDue := false
		select {
		case <-changed:
		case <-retry:
		case <-purges.C:
			purgeDue = true
		case <-ctx.Done():
			return
		}
		err := l.catchUp(ctx)
		if err == nil && purgeDue {
			err = l.feed.purge(ctx, l.store)
		}
		if ctx.Err() != nil || errors.Is(err, store.ErrClosed) {
			return
		}
		retry = nil
		if err != nil {
			l.log.Warn("cannot read notifications; will retry", "path", l.feed.Root, "error", err)
			retry = time.After(listenerRetryDelay)
		}
	}
}

func (l *listener) catchUp(ctx context.Context) error {
	notifications, err := l.reader.After(ctx, l.store, l.handled)
	if err != nil {
		return err
	}
	for _, n := range notifications {
		err := l.handle(ctx, n.Data)
		if err != nil && (ctx.Err() != nil || errors.Is(err, store.ErrSessionExpired)) {
			return err
		}
		if err != nil {
			l.log.Warn("skipping a notification", "path", n.Path, "error", err)
		}
		l.handled = n.Sequence
	}
	return nil
}

// purge deletes the notifications that have outlived their use.
func (f Feed) purge(ctx context.Context, s store.Store) error {
	listed, _, err := f.list(ctx, s)
	if err != nil {
		return err
	}
	var deletions [][]store.Op
	for _, n := range listed {
		stat, exists, err := s.Exists(ctx, n.Path)
		if err != nil {
			return err
		}
		if exists && time.Since(time.UnixMilli(stat.CtimeMs)) < notificationLifetime {
			break
		}
		deletions = append(deletions, []store.Op{store.Delete(n.Path, store.AnyVersion)})
	}
	// Other listeners race for the same nodes, and any that is left gets another turn.
	s.MultiEach(ctx, deletions)
	return nil
}
