package znode

import (
	"context"
	"errors"
	"fmt"
	"math"
	"path"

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
func ReadClusterID(ctx context.Context, s store.Store) (string, error) {
	id, _, err := read(ctx, s, ClusterIDPath, decodeClusterID)
	return id, err
}

// ClusterID returns the cluster's id. If there is none yet it stores preferred, or a new id when
// preferred is empty.
func ClusterID(ctx context.Context, s store.Store, preferred string) (string, error) {
	if preferred == "" {
		preferred = FormatID(NewID())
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

// Features is the contents of /feature.
type Features struct {
	Enabled   bool
	Finalized map[string]int16 // The level of each feature that every broker must support.
}

type featuresJSON struct {
	Version  int                         `json:"version"`
	Status   *int                        `json:"status"`
	Features map[string]featureLevelJSON `json:"features"`
}

type featureLevelJSON struct {
	MinLevel int16 `json:"min_version_level,omitempty"` // only in format 1
	Level    int16 `json:"max_version_level"`
}

// Encode returns the node's contents in format 1 or 2.
func (f Features) Encode(format int) []byte {
	contents := featuresJSON{Version: format, Status: new(0), Features: map[string]featureLevelJSON{}}
	if f.Enabled {
		*contents.Status = 1
	}
	for name, level := range f.Finalized {
		levels := featureLevelJSON{Level: level}
		if format == 1 {
			levels.MinLevel = level
		}
		contents.Features[name] = levels
	}
	return encodeJSON(contents)
}

func decodeFeatures(data []byte) (Features, error) {
	contents, err := decodeJSON[featuresJSON](data)
	if err != nil {
		return Features{}, err
	}
	if contents.Status == nil || *contents.Status < 0 || *contents.Status > 1 {
		return Features{}, malformed("the feature status is neither 0 nor 1")
	}
	features := Features{Enabled: *contents.Status == 1, Finalized: map[string]int16{}}
	for name, feature := range contents.Features {
		features.Finalized[name] = feature.Level
	}
	return features, nil
}

// ReadFeatures returns /feature and its version, which ApiVersions reports as the finalized epoch.
// The error matches [store.ErrNoNode] until a controller has created the node.
func ReadFeatures(ctx context.Context, s store.Store) (Features, int32, error) {
	features, stat, err := read(ctx, s, FeaturesPath, decodeFeatures)
	return features, stat.Version, err
}

// ProducerIDBlock is the range of producer ids that was handed out last, both ends included.
type ProducerIDBlock struct {
	Broker      int32
	First, Last int64
}

type producerIDBlockJSON struct {
	Version int    `json:"version"`
	Broker  int32  `json:"broker"`
	First   int64  `json:"block_start,string"`
	Last    *int64 `json:"block_end,string"`
}

// Encode returns the node's contents.
func (b ProducerIDBlock) Encode() []byte {
	return encodeJSON(producerIDBlockJSON{Version: 1, Broker: b.Broker, First: b.First, Last: &b.Last})
}

func decodeProducerIDBlock(data []byte) (ProducerIDBlock, error) {
	if len(data) == 0 {
		return ProducerIDBlock{Broker: -1, Last: -1}, nil
	}
	contents, err := decodeJSON[producerIDBlockJSON](data)
	if err != nil {
		return ProducerIDBlock{}, err
	}
	if contents.Last == nil || contents.First < 0 || *contents.Last < contents.First {
		return ProducerIDBlock{}, malformed("block_start and block_end are not a range of producer ids")
	}
	return ProducerIDBlock{Broker: contents.Broker, First: contents.First, Last: *contents.Last}, nil
}

// ReadProducerIDBlock returns the latest block and the node's version. Last is -1 if no block has
// been handed out.
func ReadProducerIDBlock(ctx context.Context, s store.Store) (ProducerIDBlock, int32, error) {
	block, stat, err := read(ctx, s, ProducerIDBlockPath, decodeProducerIDBlock)
	return block, stat.Version, err
}

const producerIDsPerBlock = 1000

// ErrNoProducerIDs means that every producer id has been handed out.
var ErrNoProducerIDs = errors.New("all producer ids have been used")

// NextProducerIDBlock returns the block after the latest, and the write that claims it for a broker.
// The write fails with [store.ErrBadVersion] if the block has been taken meanwhile.
func NextProducerIDBlock(ctx context.Context, s store.Store, broker int32) (next ProducerIDBlock, claim store.Op, err error) {
	latest, version, err := ReadProducerIDBlock(ctx, s)
	if err != nil {
		return next, claim, err
	}
	if latest.Last > math.MaxInt64-producerIDsPerBlock {
		return next, claim, ErrNoProducerIDs
	}
	next = ProducerIDBlock{Broker: broker, First: latest.Last + 1, Last: latest.Last + producerIDsPerBlock}
	return next, store.Set(ProducerIDBlockPath, next.Encode(), version), nil
}
