package reconcile

import (
	"context"
	"slices"

	"github.com/millrace-broker/millrace/internal/store"
	"github.com/millrace-broker/millrace/internal/store/znode"
)

// UncleanStopSettled reports whether a broker that a controller has addressed may cease to report an unclean stop.
//
// Ours addresses a broker only once it has stored what follows from that, unless it has been replaced and does
// not know. Kafka's and an earlier release's leave the lists of eligible replicas as they are.
func UncleanStopSettled(ctx context.Context, s store.Store, broker, controllerEpoch int32) (bool, error) {
	ours, err := controllerReadsLastStop(ctx, s)
	if err != nil {
		return false, err
	}
	if !ours {
		if eligible, err := isEligible(ctx, s, broker); eligible || err != nil {
			return false, err
		}
	}
	current, err := znode.ControllerEpoch(ctx, s) // Last, so that all of the above was read in its term.
	return err == nil && current == controllerEpoch, err
}

func controllerReadsLastStop(ctx context.Context, s store.Store) (bool, error) {
	controller, _, err := znode.Controller(ctx, s)
	if err != nil {
		return false, err
	}
	brokers, _, err := znode.Brokers(ctx, s)
	return slices.ContainsFunc(brokers, func(b znode.Broker) bool {
		return b.ID == controller && b.LastStop != znode.StopUnstated
	}), err
}

// isEligible reports whether any partition's state lists the broker as an eligible replica.
func isEligible(ctx context.Context, s store.Store, broker int32) (bool, error) {
	hosted, err := hostedOn(ctx, s, broker, 1)
	if err != nil {
		return false, err
	}
	states, _, err := znode.ReadStates(ctx, s, hosted)
	for _, state := range states {
		if slices.Contains(state.Eligible, broker) {
			return true, err
		}
	}
	return false, err
}
