package replica

import (
	"testing"
	"testing/synctest"
)

func TestAFollowerDropsWhatTheLeaderCannotCheckBeforeItJoins(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		former, leader := newNode(t, 1), newNode(t, 2)
		tell(role(0, 1, 2), former)
		former.write("never committed")
		tell(role(1, 2), leader)
		leader.write("deleted")
		_, err := leader.partition().DeleteRecords(UpToHighWatermark)
		must(t, err)

		tell(role(1, 2), former)
		former.pull(leader, 1)
		leader.wantSilence(leader.toController)
		former.wantValues()
		former.pull(leader, 1)
		leader.wantProposal(2, 1)
	})
}

func TestALeaderThatResumesItsEpochStillWaitsForTheFollowerItHasProposed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		a, b := newNode(t, 1), newNode(t, 2)
		tell(role(0, 1), a, b)
		b.pull(a, 1)
		join := a.wantProposal(1, 2)

		a.partition().standDown(errStalled)
		tell(role(0, 1), a)
		a.write("only on the leader")
		wantEqual(t, "high watermark while the controller may store the join", a.highWatermark(), 0)
		join.answer(nil)
		wantEqual(t, "high watermark once it has", a.highWatermark(), 0)

		a.partition().standDown(errStalled)
		tell(role(0, 1), a) // Sent before the join was stored.
		wantEqual(t, "high watermark under a late role", a.highWatermark(), 0)
	})
}
