package replica

import (
	"testing"
	"testing/synctest"
)

func TestStatusFollowsTheInSyncSet(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		a, b := newNode(t, 1), newNode(t, 2)
		pair := role(0, 1, 2)
		pair.Replicas = pair.ISR
		tell(pair, a, b)
		b.pull(a, 1)
		a.write("x")
		wantEqual(t, "the follower's lag", a.Statuses()[0].FollowerLag, 1)
		wantEqual(t, "under-replicated", a.Statuses()[0].UnderReplicated, false)

		outwait()
		a.wantProposal(1).answer(nil)
		synctest.Wait()
		wantEqual(t, "under-replicated", a.Statuses()[0].UnderReplicated, true)
		wantEqual(t, "shrinks", a.Counters.ISRShrinks.Load(), 1)
	})
}

func TestAReplicaThatIsBeingAddedIsNotMissed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		a, moving := newNode(t, 1), role(0, 1)
		moving.AddingReplicas = []int32{2, 3}
		tell(moving, a)
		wantEqual(t, "under-replicated", a.Statuses()[0].UnderReplicated, false)
	})
}
