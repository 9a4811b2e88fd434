package znode

import (
	"context"
	"errors"

	"github.com/millrace-broker/millrace/internal/store"
)

// RecoveredPath exists in a quorum that was founded from one voter's copy of an earlier one.
const RecoveredPath = "/millrace_recovered"

type recoveredJSON struct {
	Version  int      `json:"version"`
	Replaced []string `json:"replaced"`
}

// ReplacedQuorums returns the ids of those from which this one descends, the oldest first.
func ReplacedQuorums(ctx context.Context, s store.Reader) ([]string, error) {
	data, _, err := s.Get(ctx, RecoveredPath)
	if errors.Is(err, store.ErrNoNode) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	contents, err := decodeJSON[recoveredJSON](data)
	return contents.Replaced, err
}

// RecordReplacedQuorums writes what [ReplacedQuorums] returns.
func RecordReplacedQuorums(ctx context.Context, s store.Store, ids []string) error {
	return ensure(ctx, s, []string{RecoveredPath}, store.Set(RecoveredPath, encodeJSON(recoveredJSON{Version: 1, Replaced: ids}), store.AnyVersion))
}
