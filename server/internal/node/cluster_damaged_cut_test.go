package node

import (
	"testing"

	"github.com/millrace-broker/millrace/server/internal/metadata"
)

func TestAFollowerWhoseTruncationMeetsDamageIsHealedAndGoesOn(t *testing.T) {
	for name, c := range map[string]struct {
		spoiled []string
		strays  int
	}{
		"damage up to the cut":  {[]string{"shared-2"}, 0},
		"damage across the cut": {[]string{"shared-2", "diverged"}, 1},
	} {
		t.Run(name, func(t *testing.T) {
			cluster := startCluster(t, 2, quickFollowers...)
			old, heir := cluster[0], cluster[1]
			cluster.place(1, 2)
			old.writePlaced("shared-1", "shared-2")
			heir.stop()
			old.writePlaced("diverged", "dropped")
			for _, value := range c.spoiled {
				old.overwrite(placed, value)
			}
			old.engine.Scrub()
			old.awaitLog("a log is damaged")
			old.stop()
			heir.start()
			cluster.awaitPlaced(metadata.NoBroker, 1)
			wantCode(t, cluster.elect(uncleanElection), nil)
			cluster.awaitPlaced(2, 2)

			old.start()
			cluster.awaitPlaced(2, 1, 2)
			heir.writePlaced("new")
			old.awaitServed(0, "shared-1", "shared-2", "new")
			wantEqual(t, "logs set aside", len(old.strays()), c.strays)
		})
	}
}
