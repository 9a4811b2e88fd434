package driver

import (
	"context"
	"fmt"
	"slices"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/millrace-broker/millrace/internal/store/znode"
)

// changes is what the watches have reported. Repeated reports collapse, so it is bounded by the
// number of watches.
type changes struct {
	handlers  [handlerCount]bool
	topicList bool            // Topics were added or removed.
	topics    map[string]bool // Their nodes were written.
}

type inbox struct {
	mu      sync.Mutex // A leaf: watch callbacks take it under the store's locks.
	changes changes
}

func (in *inbox) take() changes {
	in.mu.Lock()
	defer in.mu.Unlock()
	taken := in.changes
	in.changes = changes{}
	return taken
}

// notifier returns the callback for a watch on the handler's root or, given a name, on a child.
func (d *Driver) notifier(h handlerID, child string) func() {
	return func() {
		d.inbox.mu.Lock()
		c := &d.inbox.changes
		c.handlers[h] = true
		switch {
		case h != topicChange:
		case child == "":
			c.topicList = true
		case c.topics == nil:
			c.topics = map[string]bool{child: true}
		default:
			c.topics[child] = true
		}
		d.inbox.mu.Unlock()
		d.Wake()
	}
}

func (d *Driver) watchRoots(ctx context.Context) error {
	for id, h := range handlers {
		watch, notify := d.Store.WatchData, d.notifier(handlerID(id), "")
		if h.children {
			watch = d.Store.WatchChildren
		}
		cancel, err := watch(ctx, h.path, notify)
		if err != nil {
			return fmt.Errorf("watch %s: %w", h.path, err)
		}
		d.unwatch = append(d.unwatch, cancel)
		notify()
	}
	return nil
}

// watchSet holds the data watches on the children of one node, by name.
type watchSet map[string]func()

// retain cancels the watches of all but the sorted names, and returns those others in order.
func (w watchSet) retain(names []string) (removed []string) {
	for name, cancel := range w {
		if _, found := slices.BinarySearch(names, name); !found {
			cancel()
			delete(w, name)
			removed = append(removed, name)
		}
	}
	slices.Sort(removed)
	return removed
}

// concurrentWatches is how many watches are armed at once. Each takes a round trip to ZooKeeper.
const concurrentWatches = 64

// watchEachChild keeps a data watch on each child of a node. It returns the names of the children
// that have come and gone since the last call.
func (d *Driver) watchEachChild(ctx context.Context, parent string, watches watchSet, h handlerID) (added, removed []string, err error) {
	all, err := znode.Children(ctx, d.Store, parent)
	if err != nil {
		return nil, nil, err
	}
	for _, name := range all {
		if watches[name] == nil {
			added = append(added, name)
		}
	}
	if len(watches)+len(added) > len(all) {
		removed = watches.retain(all)
	}
	cancels := make([]func(), len(added))
	var group errgroup.Group
	group.SetLimit(concurrentWatches)
	for i, name := range added {
		group.Go(func() (err error) {
			cancels[i], err = d.Store.WatchData(ctx, parent+"/"+name, d.notifier(h, name))
			return err
		})
	}
	err = group.Wait()
	for i, cancel := range cancels {
		if cancel != nil {
			watches[added[i]] = cancel
		}
	}
	return added, removed, err
}
