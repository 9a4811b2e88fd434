// Package driver joins the controller's state machine to the store for one term: it watches the
// znodes, reports them to the machine, and stores what the machine decides before letting any
// request out.
//
// Every write opens with the term's fence, so a deposed controller changes nothing. An error from
// any method means that the machine may no longer mirror the store, and the term must end.
//
// A Driver has no goroutine of its own. Its methods must be called one at a time; only the watch
// callbacks, which just take a note, run beside them.
package driver

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"

	"github.com/millrace-broker/millrace/controller/internal/machine"
	"github.com/millrace-broker/millrace/internal/store"
	"github.com/millrace-broker/millrace/internal/store/znode"
)

// ErrDeposed means that a write was refused because another controller has been elected.
var ErrDeposed = errors.New("a later controller has been elected")

// Options are the parts of a [Driver].
type Options struct {
	Store   store.Store
	Term    znode.Term
	Machine *machine.Machine // A new one, with the term's epoch.
	// UncleanAllowed reports whether a topic with these overrides allows unclean elections.
	UncleanAllowed func(overrides map[string]string) bool
	// Wake is called when there is something for [Driver.CatchUp]. It must not block.
	Wake func()
	Log  *slog.Logger
}

// Driver is one term's access to the store.
type Driver struct {
	Options
	inbox         inbox
	unwatch       []func()
	brokerWatches watchSet
	topicWatches  watchSet
	configChanges znode.FeedReader
	lastConfig    int64 // The sequence number of the last config change seen.
}

// Open arms the watches. The first [Driver.CatchUp] then reads everything.
func Open(ctx context.Context, options Options) (*Driver, error) {
	d := &Driver{Options: options, brokerWatches: watchSet{}, topicWatches: watchSet{}, lastConfig: -1}
	d.configChanges.Feed = znode.ConfigChanges
	err := d.enableFeatures(ctx)
	if err == nil {
		err = d.watchRoots(ctx)
	}
	if err != nil {
		d.Close()
		return nil, err
	}
	return d, nil
}

// Close cancels the watches.
func (d *Driver) Close() {
	for _, cancel := range d.unwatch {
		cancel()
	}
	d.unwatch = nil
	d.brokerWatches.retain(nil)
	d.topicWatches.retain(nil)
}

// CatchUp handles the znodes that have changed, and returns what to send.
func (d *Driver) CatchUp(ctx context.Context) (machine.Output, error) {
	changes := d.inbox.take()
	var handled [][]store.Op
	for i, h := range handlers {
		if !changes.handlers[i] {
			continue
		}
		done, err := h.handle(d, ctx, changes)
		if err != nil {
			return machine.Output{}, fmt.Errorf("handle a change of %s: %w", h.path, err)
		}
		for _, op := range done {
			handled = append(handled, []store.Op{op})
		}
	}
	output, err := d.Persist(ctx)
	if err != nil {
		return machine.Output{}, err
	}
	// A request node goes only after its effect is stored. One that cannot be deleted has been
	// rewritten or removed by its author, and the watch has fired again.
	_, err = d.write(ctx, handled)
	return output, err
}

// Persist stores what the machine has decided since the last call, and returns what to send.
func (d *Driver) Persist(ctx context.Context) (machine.Output, error) {
	for work := d.Machine.Next(); work != nil; work = d.Machine.Next() {
		if err := d.do(ctx, work); err != nil {
			return machine.Output{}, err
		}
	}
	return d.Machine.Drain(), nil
}

func (d *Driver) skip(errs ...error) {
	for _, err := range errs {
		d.Log.Warn("skipping a znode", "error", err)
	}
}

// enableFeatures makes sure that /feature exists and is enabled, as Java brokers expect.
func (d *Driver) enableFeatures(ctx context.Context) error {
	enabled := znode.Features{Enabled: true}.Encode(d.Machine.Protocol().FeaturesNode)
	features, version, err := znode.ReadFeatures(ctx, d.Store)
	op := store.Set(znode.FeaturesPath, enabled, version)
	switch {
	case errors.Is(err, store.ErrNoNode):
		op = store.Create(znode.FeaturesPath, enabled, store.Persistent)
	case errors.Is(err, znode.ErrMalformed):
		return nil // Reported when the brokers are read.
	case err != nil || features.Enabled:
		return err
	}
	_, err = d.write(ctx, []change{{op}})
	return err
}

// compatible leaves out the brokers that lack a finalized feature.
func (d *Driver) compatible(ctx context.Context, brokers []znode.Broker) ([]znode.Broker, error) {
	features, _, err := znode.ReadFeatures(ctx, d.Store)
	if errors.Is(err, znode.ErrMalformed) {
		d.skip(err)
	} else if err != nil && !errors.Is(err, store.ErrNoNode) {
		return nil, err
	}
	if !features.Enabled {
		return brokers, nil
	}
	return slices.DeleteFunc(brokers, func(b znode.Broker) bool {
		for name, level := range features.Finalized {
			if supported, ok := b.Features[name]; !ok || level < supported.Min || level > supported.Max {
				d.Log.Warn("ignoring a broker that lacks a finalized feature", "id", b.ID, "feature", name, "version", level)
				return true
			}
		}
		return false
	}), nil
}
