package node

import (
	"context"

	"github.com/millrace-broker/millrace/internal/config"
	"github.com/millrace-broker/millrace/internal/preflight"
	"github.com/millrace-broker/millrace/internal/store"
	"github.com/millrace-broker/millrace/internal/store/embedded"
	"github.com/millrace-broker/millrace/internal/store/zookeeper"
	"github.com/millrace-broker/millrace/server/internal/storecap"
)

func (b *Broker) openStore(ctx context.Context) error {
	switch {
	case b.options.Store != nil:
		b.store = b.options.Store
	case b.settings.Embedded():
		tree, err := embedded.Open(b.settings.LogDirs(), embedded.Options{OnFailure: b.stop})
		if err != nil {
			return err
		}
		b.undo = append(b.undo, tree.Close)
		b.store, b.storeDir = tree.Connect(), tree.Dir()
	default:
		if stale, _ := embedded.Exists(b.settings.LogDirs()); stale {
			b.log.Warn(preflight.StaleStore)
		}
		session, err := b.connect(ctx)
		if err != nil {
			return err
		}
		b.store = session
	}
	b.cappedStore = storecap.New(b.store, config.MaxStoredMetadataBytes.Of(b.settings))
	b.undo = append(b.undo, b.store.Close)
	b.onStop(b.background.Wait)
	return nil
}

// connect waits for the cluster's store.
func (b *Broker) connect(ctx context.Context) (store.Store, error) {
	if seat := b.seat.Load(); seat != nil {
		return (*seat).Connect(ctx)
	}
	return zookeeper.ConnectAsBroker(ctx, b.settings.ZooKeeper(), b.log)
}
