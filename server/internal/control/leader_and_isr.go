package control

import (
	"context"
	"errors"
	"maps"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/millrace-broker/millrace/engine"
	"github.com/millrace-broker/millrace/server/internal/peer"
	"github.com/millrace-broker/millrace/server/internal/reconcile"
	"github.com/millrace-broker/millrace/server/internal/replica"
)

// LeaderAndISR carries out the request of that name, and sets each role's Err.
func (r *Receiver) LeaderAndISR(ctx context.Context, from Origin, roles []replica.Role, leaders map[int32]peer.Address) error {
	return r.inOrder(kmsg.LeaderAndISR, from, len(roles), func() error {
		// A topic's settings are written before the topic, with no notification.
		if err := r.opts.Topics.Refresh(ctx, r.topicsWithoutLogs(roles)); err != nil {
			return err
		}
		if err := r.refuseOutdated(ctx, roles); err != nil {
			return err
		}
		return r.opts.Replicas.TakeRoles(roles, leaders)
	})
}

func (r *Receiver) topicsWithoutLogs(roles []replica.Role) []string {
	topics := map[string]struct{}{}
	for i := range roles {
		log, err := r.opts.Engine.Log(roles[i].ID())
		if errors.Is(err, engine.ErrNoLog) || (err == nil && log.TopicID().Conflicts(roles[i].TopicID)) {
			topics[roles[i].Topic] = struct{}{}
		}
	}
	return slices.Collect(maps.Keys(topics))
}

// refuseOutdated refuses the roles whose epoch is below their log's, as for a partition that had no
// state at start-up. If the store has that epoch too, it is raised, and the controller sends new roles.
func (r *Receiver) refuseOutdated(ctx context.Context, roles []replica.Role) error {
	var ahead []*engine.Log
	for i := range roles {
		role := &roles[i]
		if log, err := r.opts.Engine.Log(role.ID()); err == nil && reconcile.Ahead(log, role.TopicID, role.LeaderEpoch) {
			role.Err = kerr.StaleControllerEpoch
			ahead = append(ahead, log)
		}
	}
	return reconcile.RaiseEpochs(ctx, r.opts.Store, ahead, r.opts.Logger)
}
