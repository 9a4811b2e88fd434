package node

import (
	"bytes"
	"os"
	"testing"
)

func TestANewReplicaDoesNotCopyAFlippedOffset(t *testing.T) {
	c := placeNineValues(t, 3, []int32{1, 2})
	path := c[0].segments(placed)[1]
	data, err := os.ReadFile(path)
	must(t, err)
	file, err := os.OpenFile(path, os.O_RDWR, 0)
	must(t, err)
	_, err = file.WriteAt([]byte{7}, int64(2*len(data)/3+7)) // Offset 5, the segment's last, becomes 7.
	must(t, err)
	must(t, file.Close())
	wantCode(t, c.reassign(3), nil)
	c.awaitPlaced(3, 3)
	for _, value := range nineValues {
		if !bytes.Contains(c[2].stored(placed), []byte(value)) {
			t.Errorf("%s is lost", value)
		}
	}
}

func TestAFormerlyCompactedLogIsCopiedWhole(t *testing.T) {
	c := compactOnlyTheFollower(t)
	log, err := c[0].engine.Log(placed)
	must(t, err)
	config := log.Config()
	config.Compact = false
	log.SetConfig(config)
	c[0].overwrite(placed, "old-value")
	c[0].engine.Scrub()
	eventually(t, "the damaged log to be set aside", func() bool { return len(c[0].strays()) > 0 })
}
