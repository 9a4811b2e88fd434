package znode

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/millrace-broker/millrace/internal/store"
)

// Feed is a node whose sequential children are notifications.
type Feed struct {
	Root, Prefix string
}

// Every broker listens to ConfigChanges. The controller consumes the other two.
var (
	ConfigChanges = Feed{configPath + "/changes", "config_change_"}
	ISRChanges    = Feed{"/isr_change_notification", "isr_change_"}
	LogDirEvents  = Feed{"/log_dir_event_notification", "log_dir_event_"}
)

// Append returns the operation that adds a notification.
func (f Feed) Append(data []byte) store.Op {
	return store.Create(f.Root+"/"+f.Prefix, data, store.Sequential)
}

// Notification is one child of a feed.
type Notification struct {
	Path     string
	Sequence int64
	Data     []byte
}

// After returns the notifications numbered above sequence, oldest first. Pass -1 for all.
func (f Feed) After(ctx context.Context, s store.Store, sequence int64) ([]Notification, error) {
	listed, err := f.list(ctx, s)
	if err != nil {
		return nil, err
	}
	listed = slices.DeleteFunc(listed, func(n Notification) bool { return n.Sequence <= sequence })
	var found []Notification
	_, err = readEach(ctx, s, listed, func(n Notification) string { return n.Path }, func(n Notification, node store.Node) error {
		n.Data = node.Data
		found = append(found, n)
		return nil
	})
	return found, err
}

// list returns the notifications without their data, oldest first. It ignores other children.
func (f Feed) list(ctx context.Context, s store.Store) ([]Notification, error) {
	names, err := Children(ctx, s, f.Root)
	var listed []Notification
	for _, name := range names {
		number, prefixed := strings.CutPrefix(name, f.Prefix)
		if sequence, err := strconv.ParseUint(number, 10, 63); prefixed && err == nil {
			listed = append(listed, Notification{Path: f.Root + "/" + name, Sequence: int64(sequence)})
		}
	}
	slices.SortFunc(listed, func(a, b Notification) int { return cmp.Compare(a.Sequence, b.Sequence) })
	return listed, err
}

const (
	// notificationLifetime is how long every listener has to see a notification.
	notificationLifetime = 15 * time.Minute
	listenerRetryDelay   = time.Second
)

// purge deletes the notifications that have outlived their use.
func (f Feed) purge(ctx context.Context, s store.Store) error {
	listed, err := f.list(ctx, s)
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

// WatchNotifications calls handle with the data of each notification in a feed, one at a time and
// in order, and deletes those older than 15 minutes. The notifications that exist already are
// handled before it returns; ctx bounds only that part. A notification for which handle returns
// [store.ErrSessionExpired] is offered again; after any other error it is logged and skipped.
// stop waits for a running call of handle.
func WatchNotifications(ctx context.Context, s store.Store, feed Feed, log *slog.Logger,
	handle func(ctx context.Context, data []byte) error,
) (stop func(), err error) {
	l := &listener{store: s, feed: feed, log: log, handle: handle, handled: -1}
	changed := NewSignal()
	unwatch, err := s.WatchChildren(ctx, feed.Root, changed.Raise)
	if err != nil {
		return nil, fmt.Errorf("watch %s: %w", feed.Root, err)
	}
	if err := l.catchUp(ctx); err != nil {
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
	log     *slog.Logger
	handle  func(context.Context, []byte) error
	handled int64 // The sequence number of the last notification handled.
}

func (l *listener) run(ctx context.Context, changed Signal) {
	var retry <-chan time.Time
	for {
		select {
		case <-changed:
		case <-retry:
		case <-ctx.Done():
			return
		}
		err := l.catchUp(ctx)
		if ctx.Err() != nil || errors.Is(err, store.ErrClosed) {
			return
		}
		if retry = nil; err != nil {
			l.log.Warn("cannot read notifications; will retry", "path", l.feed.Root, "error", err)
			retry = time.After(listenerRetryDelay)
		}
	}
}

func (l *listener) catchUp(ctx context.Context) error {
	notifications, err := l.feed.After(ctx, l.store, l.handled)
	if err != nil || len(notifications) == 0 {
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
	return l.feed.purge(ctx, l.store)
}

type logDirEventJSON struct {
	Version int    `json:"version"`
	Broker  *int32 `json:"broker"`
	Event   int    `json:"event"`
}

// ReportLogDirFailure tells the controller that a broker has lost a log directory.
func ReportLogDirFailure(ctx context.Context, s store.Store, broker int32) error {
	data := encodeJSON(logDirEventJSON{Version: 1, Broker: &broker, Event: 1})
	if _, err := s.Multi(ctx, LogDirEvents.Append(data)); err != nil {
		return fmt.Errorf("report a failed log directory: %w", err)
	}
	return nil
}

// DecodeLogDirEvent returns the broker that a notification in [LogDirEvents] comes from.
func DecodeLogDirEvent(data []byte) (broker int32, err error) {
	contents, err := decodeJSON[logDirEventJSON](data)
	if err != nil {
		return 0, err
	}
	if contents.Broker == nil {
		return 0, malformed("the event names no broker")
	}
	return *contents.Broker, nil
}
