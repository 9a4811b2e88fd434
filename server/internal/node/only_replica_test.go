package node

import (
	"os"
	"testing"
)

func TestASegmentThatIsRemovedWhileTheBrokerIsDown(t *testing.T) {
	restartWithoutIt := func(b *testBroker) {
		b.stop()
		must(b.t, os.Remove(b.segments(placed)[1]))
		b.start()
	}
	t.Run("an only replica serves the rest", func(t *testing.T) {
		b := placeNineValues(t, 1, []int32{1})[0]
		restartWithoutIt(b)
		wantEqual(t, "logs set aside", len(b.engine.Damaged()), 0)
		b.awaitLog("a log is damaged and cannot be mended")
		b.awaitServed(0, nineValues[:3]...)
		b.awaitServed(6, nineValues[6:]...)
	})
	t.Run("any other is copied again, and keeps its files", func(t *testing.T) {
		c := placeNineValues(t, 2, []int32{1, 2})
		restartWithoutIt(c[0])
		c[0].awaitLog("set a damaged log aside")
		c.awaitPlaced(2, 1, 2)
		c[0].awaitServed(3, nineValues[3:6]...)
		wantEqual(t, "logs kept", len(c[0].strays()), 1)
	})
}
