package driver

import (
	"context"
	"errors"
	"slices"

	"github.com/millrace-broker/millrace/internal/store"
	"github.com/millrace-broker/millrace/internal/store/znode"
)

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
