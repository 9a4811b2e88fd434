package znode

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/millrace-broker/millrace/internal/store"
)

// NoController is the controller's id while there is none.
const NoController = -1

// Term is the time for which one broker is the controller.
type Term struct {
	Epoch   int32 // Sent to brokers, and written into state nodes.
	version int32 // Of /controller_epoch once the election had written it.
}

// Fence returns the check that must open each of the controller's transactions. It fails once
// anyone has been elected since.
func (t Term) Fence() store.Op { return store.Check(ControllerEpochPath, t.version) }

// Deposed reports whether a transaction that opened with [Term.Fence] failed there.
func Deposed(err error) bool { return failedOp(err) == 0 }

type controllerJSON struct {
	Version    int             `json:"version"`
	Broker     *int32          `json:"brokerid"`
	Timestamp  json.RawMessage `json:"timestamp"`
	KRaftEpoch int32           `json:"kraftControllerEpoch"`
}

func decodeController(data []byte) (int32, error) {
	if id, err := decodeDecimal(data, 32); err == nil { // Before version 1 the node held a bare id.
		return int32(id), nil
	}
	contents, err := decodeJSON[controllerJSON](data)
	if err != nil {
		return NoController, err
	}
	if contents.Broker == nil {
		return NoController, malformed("brokerid is missing")
	}
	return *contents.Broker, nil
}

func decodeEpoch(data []byte) (int32, error) {
	epoch, err := decodeDecimal(data, 32)
	if err == nil && int32(epoch)+1 <= 0 {
		err = malformed("no controller epoch can follow %d", epoch)
	}
	return int32(epoch), err
}

// Controller returns the broker that /controller names, or [NoController], and whether the node
// belongs to this session.
func Controller(ctx context.Context, s store.Store) (broker int32, ours bool, err error) {
	broker, stat, err := read(ctx, s, ControllerPath, decodeController)
	if errors.Is(err, store.ErrNoNode) {
		return NoController, false, nil
	}
	return broker, stat.EphemeralOwner != 0 && stat.EphemeralOwner == s.Session(), err
}

// ControllerEpoch returns that of the latest controller.
func ControllerEpoch(ctx context.Context, s store.Store) (int32, error) {
	epoch, _, err := read(ctx, s, ControllerEpochPath, decodeEpoch)
	return epoch, err
}

// Elect stands for controller, and reports whether this broker won.
func Elect(ctx context.Context, s store.Store, broker int32) (term Term, won bool, err error) {
	claim := encodeJSON(controllerJSON{Version: 2, Broker: &broker, Timestamp: timestamp(time.Now()), KRaftEpoch: -1})
	for {
		ops := []store.Op{store.Create(ControllerPath, claim, store.Ephemeral)}
		epoch, stat, err := read(ctx, s, ControllerEpochPath, decodeEpoch)
		if errors.Is(err, store.ErrNoNode) {
			ops = append(ops, store.Create(ControllerEpochPath, []byte("0"), store.Persistent))
		} else if err != nil {
			return Term{}, false, err
		}
		term = Term{Epoch: epoch + 1, version: stat.Version + 1}
		_, err = s.Multi(ctx, append(ops, store.Set(ControllerEpochPath, []byte(decimal(term.Epoch)), stat.Version))...)
		switch lost := errors.Is(err, store.ErrNodeExists) || errors.Is(err, store.ErrBadVersion); {
		case err == nil:
			return term, true, nil
		case !lost:
			return Term{}, false, fmt.Errorf("stand for controller: %w", err)
		case failedOp(err) > 0:
			continue // The epoch moved on, but /controller is gone again.
		case !errors.Is(err, store.ErrMaybeApplied):
			return Term{}, false, nil
		}
		won, err = holds(ctx, s, term)
		return term, won, err
	}
}

// holds reports whether an election with an unknown outcome began the term.
func holds(ctx context.Context, s store.Store, term Term) (bool, error) {
	_, ours, err := Controller(ctx, s)
	if err != nil || !ours {
		return false, err
	}
	_, stat, err := s.Get(ctx, ControllerEpochPath)
	return err == nil && stat.Version == term.version, err
}

// ReleaseController deletes /controller if it belongs to this session, which starts an election.
func ReleaseController(ctx context.Context, s store.Store) error {
	epoch, hasEpoch, err := s.Exists(ctx, ControllerEpochPath)
	if err != nil {
		return fmt.Errorf("read %s: %w", ControllerEpochPath, err)
	}
	controller, taken, err := s.Exists(ctx, ControllerPath)
	if err == nil && taken && controller.EphemeralOwner == s.Session() {
		ops := []store.Op{store.Delete(ControllerPath, store.AnyVersion)}
		if hasEpoch { // Spare a successor who is elected in the meantime.
			ops = append(ops, store.Check(ControllerEpochPath, epoch.Version))
		}
		_, err = s.Multi(ctx, ops...)
	}
	if err != nil && !errors.Is(err, store.ErrNoNode) && !errors.Is(err, store.ErrBadVersion) {
		return fmt.Errorf("delete %s: %w", ControllerPath, err)
	}
	return nil
}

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
