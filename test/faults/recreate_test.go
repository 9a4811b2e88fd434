//go:build integration && linux

package faults

import (
	"context"
	"errors"
	"fmt"

	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/millrace-broker/millrace/test/internal/history"
)

// recreateTopic deletes a topic and creates it again, and the coordinator of a group with an offset in it dies without
// hearing of either. Were it killed first, a successor might be elected in time to see the deletion.
func recreateTopic(s *script, _ *node) {
	group, coordinator := s.groupAwayFromController()
	replicas := s.others(coordinator) // a deletion waits for every replica
	s.createOn(replicas)
	s.commitOffset(group, history.Partition{Topic: s.topic + "/1"}, 7)

	for _, link := range coordinator.fromPeers {
		link.Cut()
	}
	s.deleteTopic()
	s.createOn(replicas)
	coordinator.Kill()
	for _, link := range coordinator.fromPeers {
		link.Heal()
	}
	coordinator.Launch()
	s.awaitHealth()

	successor := history.Partition{Topic: s.topic + "/2"}
	s.fetchOffset(group, successor)
	s.commitOffset(group, successor, 1)
	s.fetchOffset(group, successor)
}

// groupAwayFromController finds a group whose coordinator learns of deletions over a link.
func (s *script) groupAwayFromController() (group string, coordinator *node) {
	attempts := 0
	s.insist("a coordinator that is not the controller", func(ctx context.Context, admin *kadm.Client) error {
		attempts++
		group = fmt.Sprint(s.topic, "-", attempts)
		cluster, err := admin.BrokerMetadata(ctx)
		found := admin.FindGroupCoordinators(ctx, group)[group]
		if err = errors.Join(err, found.Err); err != nil {
			return err
		}
		if found.NodeID == cluster.Controller {
			return fmt.Errorf("broker %d is both", found.NodeID)
		}
		coordinator = s.nodes[found.NodeID-1]
		return nil
	})
	return group, coordinator
}

func (s *script) commitOffset(group string, p history.Partition, offset int64) {
	s.insist("a commit", func(ctx context.Context, admin *kadm.Client) error {
		return s.load.commitOffset(ctx, admin, group, p, offset)
	})
}
