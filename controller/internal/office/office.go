// Package office joins the controller's state machine to the store for one term: it watches the
// znodes, reports them to the machine, and stores what the machine decides before letting any
// request out.
//
// Every write opens with the term's fence, so a deposed controller changes nothing. An error from
// any method means that the machine may no longer mirror the store, and the term must end.
//
// An Office has no goroutine of its own. Its methods must be called one at a time; only the watch
// callbacks, which just take a note, run beside them.
package office

import (
	"context"
	"errors"
	"fmt"
	"log/slog"

	"github.com/millrace-broker/millrace/controller/internal/machine"
	"github.com/millrace-broker/millrace/internal/store"
	"github.com/millrace-broker/millrace/internal/store/znode"
)

// ErrDeposed means that a write was refused because another controller has been elected.
var ErrDeposed = errors.New("a later controller has been elected")

// Options are the parts of an [Office].
type Options struct {
	Store   store.Store
	Term    znode.Term
	Machine *machine.Machine // A new one, with the term's epoch.
	// UncleanAllowed reports whether a topic with these overrides allows unclean elections.
	UncleanAllowed func(overrides map[string]string) bool
	// Wake is called when there is something for [Office.CatchUp]. It must not block.
	Wake func()
	Log  *slog.Logger
}

// Office is one term's access to the store.
type Office struct {
	Options
	inbox         inbox
	unwatch       []func()
	brokerWatches watchSet
	topicWatches  watchSet
	lastConfig    int64 // The sequence number of the last config change seen.
}

// Open arms the watches. The first [Office.CatchUp] then reads everything.
func Open(ctx context.Context, options Options) (*Office, error) {
	o := &Office{Options: options, brokerWatches: watchSet{}, topicWatches: watchSet{}, lastConfig: -1}
	err := o.enableFeatures(ctx)
	if err == nil {
		err = o.watchRoots(ctx)
	}
	if err != nil {
		o.Close()
		return nil, err
	}
	return o, nil
}

// Close cancels the watches.
func (o *Office) Close() {
	for _, cancel := range o.unwatch {
		cancel()
	}
	o.unwatch = nil
	o.brokerWatches.retain(nil)
	o.topicWatches.retain(nil)
}

// CatchUp handles the znodes that have changed, and returns what to send.
func (o *Office) CatchUp(ctx context.Context) (machine.Output, error) {
	changes := o.inbox.take()
	var handled [][]store.Op
	for i, h := range handlers {
		if !changes.handlers[i] {
			continue
		}
		done, err := h.handle(o, ctx, changes)
		if err != nil {
			return machine.Output{}, fmt.Errorf("handle a change of %s: %w", h.path, err)
		}
		for _, op := range done {
			handled = append(handled, []store.Op{op})
		}
	}
	output, err := o.Settle(ctx)
	if err != nil {
		return machine.Output{}, err
	}
	// A request node goes only after its effect is stored. One that cannot be deleted has been
	// rewritten or removed by its author, and the watch has fired again.
	_, err = o.write(ctx, handled)
	return output, err
}

// Settle stores what the machine has decided since the last call, and returns what to send.
func (o *Office) Settle(ctx context.Context) (machine.Output, error) {
	for work := o.Machine.Next(); work != nil; work = o.Machine.Next() {
		if err := o.do(ctx, work); err != nil {
			return machine.Output{}, err
		}
	}
	return o.Machine.Drain(), nil
}

func (o *Office) skip(errs ...error) {
	for _, err := range errs {
		o.Log.Warn("skipping a znode", "error", err)
	}
}
