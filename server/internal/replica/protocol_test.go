package replica

import (
	"testing"
	"testing/synctest"

	"github.com/twmb/franz-go/pkg/kmsg"
)

func TestAPinnedFollowerSendsOnlyWhatItsVersionHas(t *testing.T) {
	type fetch struct {
		Version     int16
		Topic       string
		BrokerEpoch int64
	}
	for version, want := range map[string]fetch{"2.8": {12, t0.Topic, -1}, "3.4": {13, "", -1}, "3.5": {15, "", 102}} {
		synctest.Test(t, func(t *testing.T) {
			b := newNode(t, 2, "inter.broker.protocol.version="+version)
			b.followPartitions(0)
			req, _ := b.nextFetch()
			wantEqual(t, version, fetch{req.Version, req.Topics[0].Topic, req.ReplicaState.Epoch}, want)
		})
	}
}

func TestAPinnedLeaderReportsInAnOlderVersion(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := newNode(t, 1, "inter.broker.protocol.version=2.8", "replica.lag.time.max.ms=1000")
		tell(role(0, 1, 2), b)
		b.write("never fetched")
		req, _ := next[*kmsg.AlterPartitionRequest](t, b.toController)
		wantEqual(t, "version", req.Version, 0)
	})
}
