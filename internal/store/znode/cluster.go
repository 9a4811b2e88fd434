package znode

import (
	"context"
	"errors"
	"fmt"
	"math"
	"path"

	"github.com/millrace-broker/millrace/internal/kafka"
	"github.com/millrace-broker/millrace/internal/store"
)

// CreateRoots creates the nodes that every broker expects, in at most one write. Their data is
// null: a Java controller would take an empty producer id block for JSON.
func CreateRoots(ctx context.Context, s store.Store) error {
	roots := []string{
		consumersPath, BrokersPath, TopicsPath, BrokerSequencePath, DeletionsPath, ProducerIDBlockPath,
		ConfigChanges.Root, ISRChanges.Root, LogDirEvents.Root,
	}
	for _, kind := range entityKinds {
		roots = append(roots, kind.path())
	}
	if err := ensure(ctx, s, roots); err != nil {
		return fmt.Errorf("create the top-level znodes: %w", err)
	}
	return nil
}

type clusterIDJSON struct {
	Version string `json:"version"`
	ID      string `json:"id"`
}

func decodeClusterID(data []byte) (string, error) {
	// The version is left out here, because tools write it with and without quotes.
	contents, err := decodeJSON[struct{ ID string }](data)
	if err == nil && contents.ID == "" {
		err = malformed("no cluster id")
	}
	return contents.ID, err
}

// ReadClusterID returns the cluster's id. The error matches [store.ErrNoNode] if there is none yet.
func ReadClusterID(ctx context.Context, s store.Reader) (string, error) {
	id, _, err := read(ctx, s, ClusterIDPath, decodeClusterID)
	return id, err
}

// ClusterID returns the cluster's id. If there is none yet it stores preferred, or a new id when
// preferred is empty.
func ClusterID(ctx context.Context, s store.Store, preferred string) (string, error) {
	if preferred == "" {
		preferred = kafka.NewID()
	}
	for {
		id, err := ReadClusterID(ctx, s)
		if !errors.Is(err, store.ErrNoNode) {
			return id, err
		}
		data := encodeJSON(clusterIDJSON{Version: "1", ID: preferred})
		err = ensure(ctx, s, []string{path.Dir(ClusterIDPath)}, store.Create(ClusterIDPath, data, store.Persistent))
		if err != nil && !errors.Is(err, store.ErrNodeExists) {
			return "", fmt.Errorf("create %s: %w", ClusterIDPath, err)
		}
	}
}

// GenerateBrokerID returns a broker id above reservedMax that has never been handed out.
func GenerateBrokerID(ctx context.Context, s store.Store, reservedMax int) (int32, error) {
	results, err := s.Multi(ctx, store.Set(BrokerSequencePath, []byte{}, store.AnyVersion))
	if err != nil {
		return 0, fmt.Errorf("generate a broker id: %w", err)
	}
	id := int64(reservedMax) + int64(results[0].Stat.Version)
	if id > math.MaxInt32 {
		return 0, fmt.Errorf("generate a broker id: none is left above reserved.broker.max.id=%d", reservedMax)
	}
	return int32(id), nil
}
