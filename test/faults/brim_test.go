//go:build integration && soak && linux

package faults

import (
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"syscall"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/millrace-broker/millrace/test/internal/harness"
)

const (
	brimDiskBytes = 320 << 20
	brimRecords   = 64
)

// brimBroker is a lone broker on a disk of its own, with 32 MiB in topic "kept".
type brimBroker struct {
	*harness.Broker
	t    *testing.T
	disk *harness.LoopDisk
}

var fillable = []harness.FileSystem{harness.Ext4, harness.XFS, harness.Btrfs}

func onEachDisk(t *testing.T, kinds []harness.FileSystem, topic harness.Settings, test func(*testing.T, brimBroker)) {
	t.Helper()
	for _, kind := range kinds {
		t.Run(kind.Name, func(t *testing.T) {
			disk := harness.MountLoopDisk(t, kind, brimDiskBytes)
			b := brimBroker{t: t, disk: disk, Broker: harness.NewBroker(t, harness.Millrace, harness.Settings{
				"log.dirs": filepath.Join(disk.Dir, "data"), "replica.lag.time.max.ms": "2000",
				"log.initial.task.delay.ms": "3600000", "log.retention.check.interval.ms": "3600000",
			})}
			b.Wrapper = disk.Enter
			b.Start()
			b.CreateTopic("kept", 1, 1, topic)
			for range brimRecords {
				harness.Check(t, b.produce("kept"))
			}
			test(t, b)
		})
	}
}

// produce writes a record that no file system can compress.
func (b brimBroker) produce(topic string) error {
	value := make([]byte, 512<<10)
	_, _ = rand.Read(value) // It never fails.
	client := b.Client(kgo.RecordDeliveryTimeout(harness.Patience))
	defer client.Close()
	return client.ProduceSync(b.t.Context(), &kgo.Record{Topic: topic, Value: value}).FirstErr()
}

// fillToTheBrim takes every block, and then whatever is left for small files. It returns where they are.
func (b brimBroker) fillToTheBrim() (paths []string) {
	b.t.Helper()
	paths = []string{b.disk.Fill(b.t)}
	for {
		file, err := os.CreateTemp(b.disk.Outside, "crumb")
		if err == nil {
			paths = append(paths, file.Name())
			_, err = file.WriteString(rand.Text())
			err = errors.Join(err, file.Close())
		}
		if errors.Is(err, syscall.ENOSPC) {
			return paths
		}
		harness.Check(b.t, err)
	}
}

func (b brimBroker) wantOffsets(start, end int64) {
	b.t.Helper()
	admin := kadm.NewClient(b.Client())
	harness.Eventually(b.t, "the offsets", func() error {
		starts, startErr := admin.ListStartOffsets(b.t.Context(), "kept")
		ends, endErr := admin.ListEndOffsets(b.t.Context(), "kept")
		if first, last := starts["kept"][0], ends["kept"][0]; first.Offset != start || last.Offset != end {
			return fmt.Errorf("got %+v to %+v, want %d to %d", first, last, start, end)
		}
		return errors.Join(startErr, endErr)
	})
}

var smallSegments = harness.Settings{"segment.bytes": "4194304"}

func TestABrokerRestartsOnADiskThatIsFullToTheBrim(t *testing.T) {
	onEachDisk(t, fillable, smallSegments, func(t *testing.T, b brimBroker) {
		t.Helper()
		for _, stop := range []func(){b.Stop, b.Kill} { // The other program takes what the first start has freed.
			stop()
			b.fillToTheBrim()
			b.Start()
			b.wantOffsets(0, brimRecords)
		}
	})
}

func TestALogCanBeTrimmedOnADiskThatIsFullToTheBrim(t *testing.T) {
	onEachDisk(t, fillable, smallSegments, func(t *testing.T, b brimBroker) {
		t.Helper()
		b.Stop()
		b.fillToTheBrim()
		trim := []string{harness.MillraceBinary(t), "log", "trim", filepath.Join(b.LogDir(), "kept-0"), "--before", "60"}
		harness.NewCommand(t, slices.Concat(b.disk.Enter, trim)...).Must()
		b.Start()
		b.wantOffsets(60, brimRecords)
		harness.Check(t, b.produce("kept"))
	})
}

// The records are all in the active segment, so a new one must be made before any can go.
func TestDeletingRecordsFreesADiskThatIsFullToTheBrim(t *testing.T) {
	onEachDisk(t, fillable, nil, func(t *testing.T, b brimBroker) {
		t.Helper()
		b.fillToTheBrim()
		b.AwaitLog("the disk is full")
		b.fillToTheBrim() // The broker has given back what it had set aside.
		var offsets kadm.Offsets
		offsets.AddOffset("kept", 0, brimRecords, -1)
		deleted, err := kadm.NewClient(b.Client()).DeleteRecords(t.Context(), offsets)
		harness.Check(t, errors.Join(err, deleted.Error()))
		harness.Check(t, b.produce("kept"))
	})
}

// Btrfs overwrites nothing in place, so there the store refuses the topic to begin with.
func TestATopicCreatedOnAFullDiskComesOnlineWhenSpaceReturns(t *testing.T) {
	onEachDisk(t, []harness.FileSystem{harness.Ext4, harness.XFS}, nil, func(t *testing.T, b brimBroker) {
		t.Helper()
		taken := b.fillToTheBrim()
		b.AwaitLog("the disk is full")
		taken = append(taken, b.fillToTheBrim()...)
		_, err := kadm.NewClient(b.Client()).CreateTopic(t.Context(), 1, 1, nil, "late")
		harness.Check(t, err)
		b.AwaitLog("cannot host a partition")
		for _, path := range taken {
			harness.Check(t, os.Remove(path))
		}
		harness.Eventually(t, "the topic to take records", func() error { return b.produce("late") })
	})
}
