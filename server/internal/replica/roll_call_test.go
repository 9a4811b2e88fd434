package replica

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
)

func TestRollCallEndsAsSoonAsItsSilentFollowerIsDropped(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		leader := newNode(t, 1)
		tell(role(0, 1, 2), leader)
		outcome := make(chan error, 1)
		go func() { outcome <- leader.NewRollCall(time.Hour).Confirm(t.Context(), leader.partition(), 0) }()
		time.Sleep(2 * maxLag)
		dropping := leader.wantProposal(1)
		time.Sleep(recheckInterval / 2) // so that no recheck falls on the controller's answer
		wantEqual(t, "outcomes before the controller has answered", len(outcome), 0)
		dropping.answer(nil)
		wantEqual(t, "outcomes after", len(outcome), 1)
		must(t, <-outcome)
	})
}

func TestRollCallFailsWithItsLeaderEpoch(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		leader := newNode(t, 1)
		tell(role(0, 1, 2), leader)
		outcome := make(chan error)
		go func() { outcome <- leader.NewRollCall(time.Hour).Confirm(t.Context(), leader.partition(), 0) }()
		synctest.Wait()
		tell(role(1, 1), leader)
		wantError(t, <-outcome, kerr.FencedLeaderEpoch)
	})
}
