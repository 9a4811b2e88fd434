package znode

import (
	"context"

	"github.com/millrace-broker/millrace/internal/store"
)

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
