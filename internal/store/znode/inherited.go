package znode

import (
	"context"
	"errors"

	"github.com/millrace-broker/millrace/internal/store"
)

// inheritedPath has the defaults of an adopted cluster's Kafka where Millrace's are laxer, as a config node does.
const inheritedPath = "/cluster/millrace_defaults"

// InheritedDefaults returns the broker settings that count where nothing else sets them. Most clusters have none.
func InheritedDefaults(ctx context.Context, s store.Reader) (map[string]string, error) {
	defaults, _, err := read(ctx, s, inheritedPath, decodeConfig)
	if errors.Is(err, store.ErrNoNode) {
		return nil, nil
	}
	return defaults, err
}

// InheritDefaults writes what [InheritedDefaults] returns, into a store that has a cluster id and none yet.
func InheritDefaults(ctx context.Context, s store.Store, defaults map[string]string) error {
	_, err := s.Multi(ctx, store.Create(inheritedPath, encodeConfig(defaults), store.Persistent))
	return err
}
