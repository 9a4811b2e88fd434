package znode

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"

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
	listed, _, err := f.list(ctx, s)
	if err != nil {
		return nil, err
	}
	return readAfter(ctx, s, listed, sequence)
}

// readAfter returns, with their data, those of the notifications that are numbered above sequence and still exist.
func readAfter(ctx context.Context, s store.Store, listed []Notification, sequence int64) ([]Notification, error) {
	listed = slices.DeleteFunc(listed, func(n Notification) bool { return n.Sequence <= sequence })
	var found []Notification
	_, err := readEach(ctx, s, listed, func(n Notification) string { return n.Path }, func(n Notification, node store.Node) error {
		n.Data = node.Data
		found = append(found, n)
		return nil
	})
	return found, err
}

// list returns the notifications without their data, oldest first, and the number of all children.
func (f Feed) list(ctx context.Context, s store.Store) (listed []Notification, children int, err error) {
	names, err := Children(ctx, s, f.Root)
	for _, name := range names {
		number, prefixed := strings.CutPrefix(name, f.Prefix)
		if sequence, err := strconv.ParseUint(number, 10, 63); prefixed && err == nil {
			listed = append(listed, Notification{Path: f.Root + "/" + name, Sequence: int64(sequence)})
		}
	}
	slices.SortFunc(listed, func(a, b Notification) int { return cmp.Compare(a.Sequence, b.Sequence) })
	return listed, len(names), err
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
