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
