package node

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/millrace-broker/millrace/internal/store"
	"github.com/millrace-broker/millrace/internal/store/znode"
	"github.com/millrace-broker/millrace/server/internal/metadata"
)

// placeOnTwoDirs has broker 1, with two log directories, lead broker 2.
func placeOnTwoDirs(t *testing.T) (c testCluster, used, free string) {
	t.Helper()
	c = startCluster(t, 2, quickFollowers...)
	dirs := []string{c[0].dir, t.TempDir()}
	t.Cleanup(func() { _ = c[0].Close() }) // before the second directory is removed
	c[0].restartWith("log.dirs="+strings.Join(dirs, ","), "replica.high.watermark.checkpoint.interval.ms=10", withHTTP)
	c.place(1, 2)
	log, err := c[0].engine.Log(placed)
	must(t, err)
	return c, log.Dir(), dirs[1-slices.Index(dirs, log.Dir())]
}

// describeDirs sums up each directory: its error, or its logs.
func (b *testBroker) describeDirs() map[string]string {
	b.t.Helper()
	link := b.connect()
	defer link.Close()
	described := map[string]string{}
	for _, dir := range ask[*kmsg.DescribeLogDirsResponse](b.t, link, 4, kmsg.NewPtrDescribeLogDirsRequest()).Dirs {
		if err := kerr.TypedErrorForCode(dir.ErrorCode); err != nil {
			described[dir.Dir] = err.Message
		}
		for _, topic := range dir.Topics {
			described[dir.Dir] += fmt.Sprintf("%s future=%v empty=%v;", topic.Topic, topic.Partitions[0].IsFuture, topic.Partitions[0].Size == 0)
		}
	}
	return described
}

func TestALogMovesToAnotherDirectoryWhileItTakesWrites(t *testing.T) {
	c, used, free := placeOnTwoDirs(t)
	const described = "placed future=false empty=false;"
	c[0].writePlaced("first")
	wantEqual(t, "before", c[0].describeDirs(), map[string]string{used: described})

	req := kmsg.NewPtrAlterReplicaLogDirsRequest()
	req.Dirs = []kmsg.AlterReplicaLogDirsRequestDir{
		{Dir: free, Topics: []kmsg.AlterReplicaLogDirsRequestDirTopic{{Topic: placed.Topic, Partitions: []int32{0}}}},
	}
	wantCode(t, ask[*kmsg.AlterReplicaLogDirsResponse](t, c[0].connect(), 2, req).Topics[0].Partitions[0].ErrorCode, nil)
	values, producer := []string{"first"}, c.client(kgo.ProducerLinger(0))
	eventually(t, "the move to end", func() bool {
		moved := c[0].describeDirs()[free] == described
		values = append(values, fmt.Sprint(len(values)))
		must(t, producer.ProduceSync(t.Context(), &kgo.Record{Topic: placed.Topic, Value: []byte(values[len(values)-1])}).FirstErr())
		return moved
	})
	c[0].restartWith()
	c.awaitPlaced(2, 1, 2)
	wantEqual(t, "after", c[0].describeDirs(), map[string]string{free: described})
	for _, b := range c {
		b.awaitServed(0, values...)
	}
}

func TestAFailedDirectoryCostsOnlyItsOwnReplicas(t *testing.T) {
	c, used, free := placeOnTwoDirs(t)
	c[0].writePlaced("a")
	must(t, os.Rename(used, filepath.Join(t.TempDir(), "unplugged")))
	produce(t, c[0].connect(), placed.Topic, 0, plainBatch("b")) // the checkpoint that follows fails, if the write does not
	c.awaitPlaced(2, 2)
	c.awaitState("the replica to be offline", func(p *metadata.Partition) bool { return slices.Equal(p.Offline, []int32{1}) })
	wantCode(t, c[0].fetchPlaced(fetchRequest(placed.Topic, 0)).ErrorCode, kerr.KafkaStorageError)
	c[1].writePlaced("c")
	c[0].awaitMetrics(series{
		"kafka_log_logmanager_offlinelogdirectorycount": 1, replicaMetric + "offlinereplicacount": 1,
		`kafka_log_logmanager_logdirectoryoffline{logDirectory="` + used + `"}`: 1, `millrace_log_dir_free_bytes{logDirectory="` + used + `"}`: noSeries,
		`kafka_log_logmanager_logdirectoryoffline{logDirectory="` + free + `"}`: 0,
	})

	c.createTopic("later", 1, 2)
	must(t, c.client().ProduceSync(t.Context(), &kgo.Record{Topic: "later"}).FirstErr())
	wantEqual(t, "directories", c[0].describeDirs(), map[string]string{used: "KAFKA_STORAGE_ERROR", free: "later future=false empty=false;"})

	_ = c[0].Close() // it reports the directory
	c[0].start()     // with an empty one in its place
	c.awaitPlaced(2, 1, 2)
	c[0].awaitServed(0, valuesIn(t, c[1].fetchPlaced(fetchRequest(placed.Topic, 0)).RecordBatches)...)
}

// damage spoils the first batch of a stopped broker's log, and has the next start check it.
func (b *testBroker) damage(value string) {
	b.t.Helper()
	dir := filepath.Join(b.dir, placed.String())
	path := filepath.Join(dir, fmt.Sprintf("%020d.log", 0))
	data, err := os.ReadFile(path)
	must(b.t, err)
	must(b.t, os.WriteFile(path, bytes.Replace(data, []byte(value), bytes.ToUpper([]byte(value)), 1), 0o600))
	must(b.t, os.Remove(filepath.Join(dir, fmt.Sprintf("%020d.index", 0))))
}

func TestADamagedReplicaIsFetchedAgain(t *testing.T) {
	c := startCluster(t, 2, quickFollowers...)
	c.place(1, 2)
	c[0].writePlaced("first", "second")
	c[1].stop()
	c[1].damage("first")
	c[1].start()
	c[1].awaitLog("set a damaged log aside")
	c[1].awaitServed(0, "first", "second")
	c.awaitPlaced(1, 1, 2)
}

func TestADamagedLastReplicaStaysOfflineAndKeepsItsFiles(t *testing.T) {
	c := startCluster(t, 2, quickFollowers...)
	c.place(1, 2)
	c[0].writePlaced("first")
	c[1].stop()
	c[0].writePlaced("second")
	c[0].stop()
	c[0].damage("first")
	c[0].settings = append(c[0].settings, withHTTP)
	c[0].start()
	c[1].start()
	c.awaitState("the partition to be offline", func(p *metadata.Partition) bool {
		return p.Leader == metadata.NoBroker && slices.Equal(p.Offline, []int32{1})
	})
	c[0].awaitLog("takes an unclean election")
	wantEqual(t, "damaged logs", len(c[0].engine.Damaged()), 1)
	c[0].awaitMetrics(series{replicaMetric + "offlinereplicacount": 1})

	wantCode(t, c.elect(uncleanElection), nil) // the operator gives up what only broker 1 had
	c.awaitPlaced(2, 1, 2)
	c[0].awaitServed(0, "first")
}

func TestALeaderThatComesBackEmptyDoesNotEraseTheOthers(t *testing.T) {
	for name, remedy := range map[string]func(*testing.T, testCluster){
		"an unclean election keeps what they have": func(t *testing.T, c testCluster) {
			t.Helper()
			wantCode(t, c.elect(uncleanElection), nil)
			c.awaitPlaced(2, 1, 2)
			c[0].awaitServed(0, "a")
		},
		"an empty directory loses to their longer logs": func(t *testing.T, c testCluster) {
			t.Helper()
			must(t, os.Mkdir(filepath.Join(c[0].dir, placed.String()), 0o700))
			c[0].restartWith()
			c.awaitPlaced(2, 1, 2)
			c[1].writePlaced("b")
			c[0].awaitServed(0, "a", "b")
		},
	} {
		t.Run(name, func(t *testing.T) {
			c := startCluster(t, 2, quickFollowers...)
			c.place(1, 2)
			c[0].writePlaced("a")
			c[1].stop()
			c[0].stop()
			must(t, os.RemoveAll(c[0].dir))
			c[0].start()
			c[1].start()
			c[0].awaitLog("leading would erase the other replicas")
			c.awaitMembers()
			c.awaitPlaced(metadata.NoBroker, 1)
			remedy(t, c)
		})
	}
}

func TestReplicasThatLoseTheirDisksWhileAllAreDownDoNotEraseTheLast(t *testing.T) {
	c := startCluster(t, 3, slices.Concat(quickFollowers, []string{"controlled.shutdown.enable=false"})...)
	c.place(1, 2, 3)
	c[0].writePlaced("a")
	// With no real controller, no one leaves the in-sync set.
	operator := c[0].tree.Connect()
	_, err := operator.Multi(t.Context(), store.Delete(znode.ControllerPath, store.AnyVersion), store.Create(znode.ControllerPath, []byte("99"), store.Ephemeral))
	must(t, err)
	c[0].awaitLog("resigned as controller")
	for _, b := range c {
		b.stop()
	}
	must(t, os.RemoveAll(c[0].dir)) // the leader
	must(t, os.RemoveAll(c[1].dir)) // and the next in line
	for _, b := range c {
		b.start()
	}
	must(t, operator.Close())
	c.awaitPlaced(3, 1, 2, 3)
	for _, b := range c {
		b.awaitServed(0, "a")
	}
}

func TestALoneReplicaLeadsWhateverACrashLeftOfItsNewLog(t *testing.T) {
	const segment, topicID = "00000000000000000000.log", "partition.metadata"
	for name, files := range map[string]map[string]string{
		"nothing":            nil,
		"an empty directory": {},
		"no segment":         {topicID: ""},
		"a torn topic id":    {segment: "", topicID: "version: 0\ntopic_id: AAEC"},
		"a zeroed topic id":  {segment: "", topicID: strings.Repeat("\x00", 43)},
	} {
		t.Run(name, func(t *testing.T) {
			b := startBroker(t)
			b.createTopic("orders", 1)
			b.stop()
			log := filepath.Join(b.dir, "orders-0")
			must(t, os.RemoveAll(log))
			must(t, os.Remove(filepath.Join(b.dir, ".kafka_cleanshutdown")))
			if files != nil {
				must(t, os.Mkdir(log, 0o700))
			}
			for file, content := range files {
				must(t, os.WriteFile(filepath.Join(log, file), []byte(content), 0o600))
			}
			b.start()
			mustProduce(t, b.connect(), "orders", 0, "a")
		})
	}
}
