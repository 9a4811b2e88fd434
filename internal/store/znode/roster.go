package znode

import (
	"context"
	"errors"
	"fmt"

	"github.com/millrace-broker/millrace/internal/store"
)

// RosterPath holds the [Roster]. Kafka ignores it. An export leaves it out, since other software may run on the import.
const RosterPath = "/millrace_features"

// Roster remembers what each broker can serve, also while the broker is down.
type Roster struct {
	// Epoch rises whenever the features that all brokers have in common change.
	Epoch int64
	// Serves has each broker's [Broker.Serves], as last seen. It is empty for one that has never been seen.
	Serves map[int32][]string
	// NeverRegistered has the ids that were assigned replicas while the roster was kept, and that no broker has taken.
	NeverRegistered []int32

	// Set by readers: whether the node exists, and its version.
	Stored  bool
	Version int32
}

type rosterJSON struct {
	Version         int                `json:"version"`
	Epoch           int64              `json:"epoch"`
	Brokers         map[int32][]string `json:"brokers"`
	NeverRegistered []int32            `json:"never_registered,omitempty"`
}

func decodeRoster(data []byte) (Roster, error) {
	contents, err := decodeJSON[rosterJSON](data)
	if err == nil && (contents.Epoch < 0 || contents.Epoch > 1<<62) {
		err = malformed("the epoch %d is out of range", contents.Epoch)
	}
	if err != nil {
		return Roster{}, err
	}
	return Roster{Epoch: contents.Epoch, Serves: contents.Brokers, NeverRegistered: contents.NeverRegistered}, nil
}

// ReadRoster returns the roster. One that is missing or malformed is empty, and so vouches for no broker.
func ReadRoster(ctx context.Context, s store.Reader) (Roster, error) {
	roster, stat, err := read(ctx, s, RosterPath, decodeRoster)
	if errors.Is(err, store.ErrNoNode) {
		return Roster{}, nil
	} else if err != nil && !errors.Is(err, ErrMalformed) {
		return Roster{}, err
	}
	roster.Stored, roster.Version = true, stat.Version
	return roster, nil
}

// WriteRoster stores a roster that was read and then changed. It reports false if another broker has written first.
func WriteRoster(ctx context.Context, s store.Store, r Roster) (written bool, err error) {
	contents := rosterJSON{Version: 1, Epoch: r.Epoch, Brokers: map[int32][]string{}, NeverRegistered: r.NeverRegistered}
	for id, features := range r.Serves {
		contents.Brokers[id] = nonNil(features)
	}
	_, err = s.Multi(ctx, put(RosterPath, encodeJSON(contents), r.Stored, r.Version))
	switch {
	case errors.Is(err, store.ErrBadVersion), errors.Is(err, store.ErrNodeExists), errors.Is(err, store.ErrNoNode):
		return false, nil
	case err != nil:
		return false, fmt.Errorf("write %s: %w", RosterPath, err)
	}
	return true, nil
}
