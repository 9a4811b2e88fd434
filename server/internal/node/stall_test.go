package node

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/millrace-broker/millrace/engine"
	"github.com/millrace-broker/millrace/internal/kafka"
	"github.com/millrace-broker/millrace/internal/logdir"
	"github.com/millrace-broker/millrace/internal/sched"
	"github.com/millrace-broker/millrace/internal/store/znode"
	"github.com/millrace-broker/millrace/internal/vfs"
	"github.com/millrace-broker/millrace/internal/vfs/memfs"
	"github.com/millrace-broker/millrace/server/internal/metadata"
)

const stallingDir, soundDir = "/stalling", "/sound"

// stallingDisk is a broker's two log directories, of which one can stop answering.
type stallingDisk struct {
	*memfs.FS
	thaw  func()
	stuck atomic.Int32 // how many calls on a segment have had to wait
}

func (d *stallingDisk) freeze() {
	thawed := make(chan struct{})
	d.thaw = sync.OnceFunc(func() { close(thawed) })
	d.SetHook(func(_ memfs.Op, path string) error {
		if strings.HasPrefix(path, stallingDir) && !sched.IsClosed(thawed) {
			if strings.HasSuffix(path, ".log") {
				d.stuck.Add(1)
			}
			<-thawed
		}
		return nil
	})
}

// useStallingDisk restarts a broker that has no partitions yet.
func (b *testBroker) useStallingDisk(settings ...string) *stallingDisk {
	disk := &stallingDisk{FS: memfs.New(), thaw: func() {}}
	b.t.Cleanup(func() { disk.thaw() })
	b.disk = disk
	b.restartWith(slices.Concat([]string{
		"log.dirs=" + stallingDir + "," + soundDir, "millrace.log.dir.stall.timeout.ms=500", withHTTP,
		"replica.high.watermark.checkpoint.interval.ms=50", "background.threads=2",
	}, settings)...)
	return disk
}

func (b *testBroker) awaitStalled(want bool) {
	b.t.Helper()
	eventually(b.t, fmt.Sprint("stalled to be ", want), func() bool { return b.engine.Dirs()[0].Stalled > 0 == want })
}

// placeIn creates a topic of one partition, which every broker that has the directory keeps there.
func (c testCluster) placeIn(dir, topic string, replicas ...int32) {
	tb := c[0].t
	tb.Helper()
	c.awaitMembers()
	for _, b := range c {
		b.engine.PreferDir(kafka.Partition{Topic: topic}, dir)
	}
	_, err := znode.CreateTopic(tb.Context(), c[0].store, znode.NewTopic{Name: topic, Replicas: [][]int32{replicas}})
	must(tb, err)
	for _, b := range c {
		eventually(tb, "the topic to be known", func() bool { return b.cluster.Partition(kafka.Partition{Topic: topic}) != nil })
	}
}

// produceLater returns where the error code of an acks=1 write will arrive, or -1 if there is no answer.
func (b *testBroker) produceLater(topic string, records []byte) <-chan int16 {
	link, req, code := b.connect(), produceRequest(topic, 0, 1, records), make(chan int16, 1)
	req.Version = 9
	go func() {
		resp, err := req.RequestWith(b.t.Context(), link)
		if err != nil {
			code <- -1
			return
		}
		code <- resp.Topics[0].Partitions[0].ErrorCode
	}()
	return code
}

// awaitWritten is for a partition that is about to get its role back.
func (b *testBroker) awaitWritten(topic, value string) {
	b.t.Helper()
	link := b.connect()
	eventually(b.t, "a write to "+topic, func() bool { return produce(b.t, link, topic, 0, plainBatch(value)).ErrorCode == 0 })
}

func TestAStalledDirectoryLosesItsLeadershipsAndRejoins(t *testing.T) {
	c := startCluster(t, 2, quickFollowers...)
	b, disk := c[0], c[0].useStallingDisk()
	c.placeIn(stallingDir, placed.Topic, 1, 2)
	c.placeIn(stallingDir, "alone", 1)
	c.placeIn(soundDir, "sound", 1, 2)
	b.writePlaced("before")
	b.awaitWritten("alone", "before")

	disk.freeze()
	stuck := b.produceLater(placed.Topic, plainBatch("stuck"))
	eventually(t, "the write to wait for the disk", func() bool { return disk.stuck.Load() > 0 })
	mustEdit(t, c[1].connect(), ofTopic(placed.Topic), "retention.ms=99999999")
	c.awaitPlaced(2, 2)
	c[1].awaitWritten(placed.Topic, "during")

	link := b.connect()
	wantCode(t, produce(t, link, placed.Topic, 0, plainBatch("refused")).ErrorCode, kerr.KafkaStorageError)
	wantCode(t, produce(t, link, "alone", 0, plainBatch("refused")).ErrorCode, kerr.KafkaStorageError)
	wantCode(t, b.fetchPlaced(fetchRequest(placed.Topic, 0)).ErrorCode, kerr.KafkaStorageError)
	mustProduce(t, link, "sound", 0, "during")
	b.awaitMetrics(series{replicaMetric + "offlinereplicacount": 2})

	disk.thaw()
	if code := <-stuck; code == 0 {
		t.Error("a write was acknowledged after another replica had taken over")
	}
	c.awaitPlaced(2, 1, 2)
	b.awaitServed(0, "before", "during")
	b.awaitWritten("alone", "after")
	wantEqual(t, "the sole replica", valuesIn(t, b.fetchPlaced(fetchRequest("alone", 0)).RecordBatches), []string{"before", "after"})
}

func TestAStalledFollowerHoldsUpNoOtherInItsFetcher(t *testing.T) {
	c := startCluster(t, 2, slices.Concat(quickFollowers, []string{"replica.lag.time.max.ms=600000"})...)
	disk := c[0].useStallingDisk()
	c.placeIn(stallingDir, placed.Topic, 2, 1)
	c.placeIn(soundDir, "sound", 2, 1)
	c[1].writePlaced("before")

	disk.freeze()
	c[1].writePlaced("during") // which is acknowledged once the follower has left
	mustProduce(t, c[1].connect(), "sound", 0, "during")
	wantEqual(t, "in sync", len(c[1].cluster.Partition(kafka.Partition{Topic: "sound"}).ISR), 2)

	disk.thaw()
	c.awaitPlaced(2, 1, 2)
	c[0].awaitServed(0, "before", "during")
}

func TestAPartitionRecoversEachTimeThatAllItsReplicasStall(t *testing.T) {
	c := startCluster(t, 2, quickFollowers...)
	disks := []*stallingDisk{c[0].useStallingDisk(), c[1].useStallingDisk()}
	c.placeIn(stallingDir, placed.Topic, 1, 2)
	var values []string
	for round := range 3 {
		values = append(values, fmt.Sprint(round))
		c[c[0].cluster.Partition(placed).Leader-1].awaitWritten(placed.Topic, values[round])
		for _, disk := range disks {
			disk.freeze()
		}
		c.awaitState("a replica to be offline", func(p *metadata.Partition) bool { return len(p.Offline) > 0 })
		for _, b := range c {
			b.awaitStalled(true)
		}
		for _, disk := range disks {
			disk.thaw()
		}
		c.awaitState("both to be in sync", func(p *metadata.Partition) bool { return p.Leader > 0 && len(p.ISR) == 2 })
	}
	for _, b := range c {
		b.awaitServed(0, values...)
	}
}

func TestABrokerIsManagedAsUsualBesideAStalledDirectory(t *testing.T) {
	c := startCluster(t, 2, slices.Concat(quickFollowers, []string{"replica.lag.time.max.ms=400"})...)
	b, disk := c[0], c[0].useStallingDisk()
	c.placeIn(stallingDir, "doomed", 1)
	c.placeIn(stallingDir, "kept", 1)
	c.placeIn(soundDir, placed.Topic, 1, 2)
	b.awaitWritten("kept", "before")

	disk.freeze()
	c.placeIn(stallingDir, "caught", 1) // the controller's request is the first to meet the stall
	b.awaitStalled(true)
	for i := range 5 {
		topic := fmt.Sprint("new", i)
		c.placeIn(stallingDir, topic, 1)
		b.awaitWritten(topic, "during")
	}
	b.writePlaced("during")
	eventually(t, "a checkpoint of the other directory", func() bool {
		data, _ := vfs.ReadFile(disk, soundDir+"/"+logdir.HighWatermarkCheckpoint)
		return strings.Contains(string(data), "placed 0 1")
	})
	mustEdit(t, b.connect(), b.itself(), "millrace.durability=replication", "log.cleaner.threads=2", "num.replica.fetchers=2")
	deletion := kmsg.NewPtrDeleteTopicsRequest()
	deletion.TopicNames, deletion.TimeoutMillis = []string{"doomed"}, 0
	ask[*kmsg.DeleteTopicsResponse](t, c.controller().connect(), 5, deletion)
	c[1].replicas.Close() // so that it lags, with its session alive
	wantCode(t, <-b.produceLater(placed.Topic, plainBatch("uncopied")), nil)
	c[:1].awaitPlaced(1, 1)

	disk.thaw()
	b.awaitStalled(false)
	b.awaitWritten("caught", "after")
	eventually(t, "the deletion", func() bool {
		_, err := b.engine.Log(kafka.Partition{Topic: "doomed"})
		return errors.Is(err, engine.ErrNoLog)
	})
	eventually(t, "the new durability", func() bool { return !b.engine.TopicLogs("kept")[0].Config().Durable })
}

func TestABrokerStopsWithoutAStalledDirectory(t *testing.T) {
	c := startCluster(t, 2, quickFollowers...)
	b, disk := c[0], c[0].useStallingDisk()
	c.placeIn(stallingDir, placed.Topic, 1)
	b.awaitWritten(placed.Topic, "before")

	disk.freeze()
	b.produceLater(placed.Topic, plainBatch("stuck"))
	eventually(t, "the write to wait for the disk", func() bool { return disk.stuck.Load() > 0 })
	go func() { _ = b.Close() }()
	eventually(t, "the broker to stop", func() bool { return sched.IsClosed(b.Done()) })
	if err := b.Err(); !errors.Is(err, engine.ErrStalled) || !strings.Contains(err.Error(), stallingDir) {
		t.Errorf("it stopped with %v", err)
	}
	_, err := disk.Stat(soundDir + "/" + logdir.CleanShutdownFile)
	must(t, err)

	disk.thaw()
	eventually(t, "the directory to be unlocked", func() bool { return b.tryStart() == nil })
	eventually(t, "the first record", func() bool {
		return slices.Contains(valuesIn(t, b.fetchPlaced(fetchRequest(placed.Topic, 0)).RecordBatches), "before")
	})
}

func TestRequestsThatWaitForAStalledDirectoryLeaveMemoryForOthers(t *testing.T) {
	c := startCluster(t, 1)
	b := c[0]
	disk := b.useStallingDisk("queued.max.request.bytes=2097152", "socket.request.max.bytes=1048576", "millrace.request.read.timeout.ms=600000")
	c.placeIn(stallingDir, placed.Topic, 1)
	c.placeIn(soundDir, "sound", 1)
	b.awaitWritten(placed.Topic, "before")
	large := strings.Repeat("x", 600_000)

	disk.freeze()
	for range 8 {
		b.produceLater(placed.Topic, plainBatch(large))
	}
	b.awaitStalled(true)
	wantCode(t, <-b.produceLater("sound", plainBatch(large)), nil)
	for range 8 {
		wantCode(t, <-b.produceLater(placed.Topic, plainBatch(large)), kerr.KafkaStorageError)
	}

	disk.thaw()
	b.awaitWritten(placed.Topic, large)
}
