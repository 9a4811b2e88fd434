package node

import (
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/millrace-broker/millrace/internal/logdir"
	"github.com/millrace-broker/millrace/internal/store"
	"github.com/millrace-broker/millrace/internal/store/embedded"
	"github.com/millrace-broker/millrace/internal/store/znode"
	"github.com/millrace-broker/millrace/internal/vfs"
	"github.com/millrace-broker/millrace/internal/vfs/memfs"
)

// backUp returns what gives the cluster, once it is stopped, its store as it is now.
func (c testCluster) backUp() (restore func()) {
	tb, session := c[0].t, c[0].tree.Connect()
	tb.Helper()
	entries, err := store.ReadTree(tb.Context(), session, "/")
	must(tb, err)
	must(tb, session.Close())
	return func() {
		tb.Helper()
		tree := embedded.InMemory()
		tb.Cleanup(func() { c.stopAll(); must(tb, tree.Close()) })
		restored := tree.Connect()
		for _, entry := range entries[1:] {
			if entry.Stat.EphemeralOwner == 0 {
				_, err := restored.Multi(tb.Context(), store.Create(entry.Path, entry.Data, store.Persistent))
				must(tb, err)
			}
		}
		for _, b := range c {
			b.tree = tree
		}
	}
}

func (c testCluster) stopAll() {
	for _, b := range c {
		if b.Broker != nil {
			_ = b.Close() // It may have stopped for a fault.
		}
	}
}

func wantRefused(tb testing.TB, err error, words string) {
	tb.Helper()
	if err == nil || !strings.Contains(err.Error(), words) {
		tb.Fatalf("got %v, want a refusal with %q", err, words)
	}
}

const acceptAdvice = "millrace metadata accept"

func TestAReplicaThatFellBehindSinceABackupDoesNotLead(t *testing.T) {
	c := startCluster(t, 2)
	c.place(1, 2)
	c[0].writePlaced("backed up")
	restore := c.backUp()
	c[0].stop()
	c.awaitPlaced(2, 2)
	c[1].writePlaced("acknowledged since")
	c[1].stop()
	restore()
	for _, b := range c {
		wantRefused(t, b.tryStart(), acceptAdvice)
	}
}

func TestALoneBrokerRefusesAnOlderFileOfItsStore(t *testing.T) {
	b := startBroker(t)
	b.createTopic("older", 1)
	b.stop()
	file := filepath.Join(b.dir, embedded.FileName)
	backup, err := os.ReadFile(file)
	must(t, err)
	b.start()
	b.createTopic("newer", 1)
	b.stop()
	must(t, os.WriteFile(file, backup, 0o600))
	wantRefused(t, b.tryStart(), acceptAdvice)
}

func (c testCluster) beginGeneration(consent znode.Consent) {
	tb, session := c[0].t, c[0].tree.Connect()
	tb.Helper()
	must(tb, znode.BeginGeneration(tb.Context(), session, 0, consent))
	must(tb, session.Close())
}

func (b *testBroker) markOnDisk() logdir.Mark {
	mark, _ := logdir.ReadMark(vfs.OS{}, []string{b.dir}, b.clusterID, b.id) // It may be replaced meanwhile.
	return mark
}

func TestABrokerWhoseMarkIsAsOldAsTheBackupStopsOnceAnotherHasFoundOut(t *testing.T) {
	c := startCluster(t, 2)
	c.place(1, 2)
	c[0].stop()
	restore := c.backUp()
	c[1].stop()
	restore()
	c[0].start()
	wantRefused(t, c[1].tryStart(), acceptAdvice)
	eventually(t, "the first broker to stop", func() bool { return c[0].Err() != nil })
	wantRefused(t, c[0].Err(), "broker 2 has found")
	wantRefused(t, c[0].tryStart(), "broker 2 has found")
}

func TestABrokerThatCrashesWhileNothingChangesKnowsAnEarlierBackup(t *testing.T) {
	c := startCluster(t, 1)
	c.place(1)
	before := c[0].markOnDisk().Count
	restore := c.backUp()
	eventually(t, "marks that the backup lacks", func() bool { return c[0].markOnDisk().Count > before+1 })
	c[0].crash()
	restore()
	wantRefused(t, c[0].tryStart(), acceptAdvice)
}

func TestARunningBrokerStopsWhenTheStoreGoesBack(t *testing.T) {
	c := startCluster(t, 1)
	c.place(1)
	eventually(t, "a mark", func() bool { return c[0].markOnDisk().Count > 0 })
	_, err := c[0].store.Multi(t.Context(), store.Set(znode.MarksPath+"/1", []byte("0"), store.AnyVersion))
	must(t, err)
	c[0].mark.Changed()
	eventually(t, "the broker to stop", func() bool { return c[0].Err() != nil })
	wantRefused(t, c[0].Err(), acceptAdvice)
}

func TestAnOlderCopyNeedsConsentOnlyIfSettingsHaveChangedSince(t *testing.T) {
	c := startCluster(t, 1)
	c.place(1)
	restore := c.backUp()
	c[0].stop()
	restore()
	c.beginGeneration(znode.NoConsent)
	c[0].start()

	must(t, znode.SetConfig(t.Context(), c[0].store, znode.TopicEntity(placed.Topic), map[string]string{"retention.ms": "-1"}))
	eventually(t, "the change to be marked", func() bool { return c[0].markOnDisk().SettingsCount > 0 })
	c[0].stop()
	restore()
	c.beginGeneration(znode.NoConsent)
	wantRefused(t, c[0].tryStart(), "changes to settings")
	c.beginGeneration(znode.AcceptSettings)
	c[0].start()
}

func TestABrokerDoesNotGoBackToAStoreThatWasGivenUp(t *testing.T) {
	c := startCluster(t, 1)
	c.place(1)
	c[0].stop()
	goBack := c.backUp()
	c.beginGeneration(znode.NoConsent)
	c[0].start()
	c[0].stop()
	goBack()
	wantRefused(t, c[0].tryStart(), "in its place")
}

func TestAnAcceptedCopyDisownsNoPartitions(t *testing.T) {
	c := startCluster(t, 1)
	restore := c.backUp()
	c.place(1)
	c[0].stop()
	restore()
	c.beginGeneration(znode.AcceptSettings)
	wantRefused(t, c[0].tryStart(), placed.String())
}

func TestAStalledDirectoryHoldsUpNoOtherMark(t *testing.T) {
	b := startCluster(t, 1)[0]
	disk := b.useStallingDisk()
	count := func(dir string) int64 {
		mark, _ := logdir.ReadMark(disk, []string{dir}, b.clusterID, b.id) // It may be replaced meanwhile.
		return mark.Count
	}
	entered, thawed := make(chan struct{}), make(chan struct{})
	enter := sync.OnceFunc(func() { close(entered) })
	disk.thaw = sync.OnceFunc(func() { close(thawed) })
	defer disk.thaw()
	disk.SetHook(func(_ memfs.Op, path string) error {
		if strings.HasPrefix(path, filepath.Join(stallingDir, logdir.MarkFile)) {
			enter()
			<-thawed
		}
		return nil
	})
	b.mark.Changed()
	<-entered
	before := count(soundDir)
	eventually(t, "later marks in the sound directory", func() bool { b.mark.Changed(); return count(soundDir) > before+1 })
	disk.thaw()
	eventually(t, "the other to catch up", func() bool { b.mark.Changed(); return count(stallingDir) > before+2 })
}
