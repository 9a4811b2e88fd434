package node

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestLosingTheDirectoryOfTheMetadataStopsTheBrokerHoweverItIsSpelled(t *testing.T) {
	for name, ending := range map[string]string{"plainly": "", "with a last slash": "/"} {
		t.Run(name, func(t *testing.T) {
			first, second, elsewhere := filepath.Join(t.TempDir(), "first"), t.TempDir(), t.TempDir()
			b := startBroker(t, "log.dirs="+first+ending+","+second)
			must(t, os.Rename(first, filepath.Join(elsewhere, "unplugged")))
			eventually(t, "the broker to stop", func() bool { return b.Err() != nil })
			if err := b.Err(); !strings.Contains(err.Error(), "which holds the metadata") {
				t.Errorf("it stopped with %v", err)
			}
		})
	}
}

func TestALogCanBeMovedToADirectoryThatIsSpelledWithALastSlash(t *testing.T) {
	dirs := []string{t.TempDir(), t.TempDir()}
	b := startBroker(t, "log.dirs="+dirs[0]+"/,"+dirs[1]+"/")
	b.createTopic(placed.Topic, 1)
	for _, dir := range dirs {
		must(t, b.replicas.MoveLog(placed, dir+"/"))
		eventually(t, "the log to be in "+dir, func() bool {
			log, err := b.engine.Log(placed)
			return err == nil && log.Dir() == dir
		})
	}
}
