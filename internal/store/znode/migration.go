package znode

import (
	"context"
	"errors"

	"github.com/millrace-broker/millrace/internal/store"
)

// MigrationPath exists from the start of a migration to KRaft, and until an operator who reverts that deletes it.
const MigrationPath = "/migration"

// ControlledByKRaft reports whether a KRaft controller holds /controller, as it does during and after a migration.
func ControlledByKRaft(ctx context.Context, s store.Store) (bool, error) {
	contents, _, err := read(ctx, s, ControllerPath, decodeJSON[struct{ KRaftControllerEpoch *int32 }])
	if errors.Is(err, store.ErrNoNode) || errors.Is(err, ErrMalformed) { // the election deals with a malformed node
		return false, nil
	}
	return contents.KRaftControllerEpoch != nil && *contents.KRaftControllerEpoch >= 0, err
}
