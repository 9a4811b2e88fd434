//go:build integration && soak && linux

package faults

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/millrace-broker/millrace/internal/logdir"
	"github.com/millrace-broker/millrace/test/internal/harness"
)

const frozenTopic = "frozen"

// frozenPartitions are spread over both directories of the first broker.
const frozenPartitions = 8

// TestAFrozenFileSystemCostsOnlyItsOwnReplicasForAWhile freezes one of a broker's two directories.
func TestAFrozenFileSystemCostsOnlyItsOwnReplicasForAWhile(t *testing.T) {
	onEachFileSystem(t, func(t *testing.T, kind harness.FileSystem) {
		t.Helper()
		disk, sound := harness.MountLoopDisk(t, kind, 512<<20), t.TempDir()
		brokers := harness.StartCluster(t, harness.StartZooKeeper(t), harness.Settings{
			"millrace.log.dir.stall.timeout.ms": "1500", "auto.leader.rebalance.enable": "false",
		}, harness.Millrace, harness.Millrace)
		b := brokers[0]
		b.Stop()
		b.Wrapper, b.Settings["log.dirs"] = disk.Enter, sound+","+filepath.Join(disk.Dir, "data")
		b.Start()
		b.CreateTopic(frozenTopic, frozenPartitions, 2, nil)
		client := harness.NewClient(t, harness.Addrs(brokers), kgo.RecordPartitioner(kgo.ManualPartitioner()))
		onDisk := outside(sound)
		writeToAllBut(t, client, noPartition)

		thaw := disk.Freeze()
		awaitInSyncBut(t, client, onDisk) // only the probe has met the stall
		writeToAllBut(t, client, noPartition)
		thaw()
		awaitInSyncBut(t, client, noPartition)

		thaw = disk.Freeze()
		writeToAllBut(t, client, noPartition) // these meet it first
		awaitInSyncBut(t, client, onDisk)
		b.Signal(syscall.SIGTERM)
		awaitCleanStop(t, sound)
		thaw() // The kernel keeps a process until its calls have returned.
		if b.Wait() == 0 {
			t.Error("the exit status does not show that a directory was left open")
		}

		b.Start()
		awaitInSyncBut(t, client, noPartition)
		ends, err := kadm.NewClient(client).ListEndOffsets(t.Context(), frozenTopic)
		harness.Check(t, errors.Join(err, ends.Error()))
		ends.Each(func(end kadm.ListedOffset) {
			if end.Offset != 3 {
				t.Errorf("partition %d has %d records of 3", end.Partition, end.Offset)
			}
		})
	})
}

func TestALoneBrokerServesOnWhileTheDirectoryOfItsMetadataIsFrozen(t *testing.T) {
	disk, sound := harness.MountLoopDisk(t, harness.Ext4, 512<<20), t.TempDir()
	b := harness.NewBroker(t, harness.Millrace, harness.Settings{
		"millrace.log.dir.stall.timeout.ms": "1500", "log.dirs": filepath.Join(disk.Dir, "data") + "," + sound,
	})
	b.Wrapper = disk.Enter
	b.Start()
	b.CreateTopic(frozenTopic, frozenPartitions, 1, nil)
	client := b.Client(kgo.RecordPartitioner(kgo.ManualPartitioner()))
	writeToAllBut(t, client, noPartition)

	thaw := disk.Freeze()
	b.AwaitLog("is stalled")
	writeToAllBut(t, client, outside(sound))
	thaw()
	writeToAllBut(t, client, noPartition)

	thaw = disk.Freeze()
	go func() { _, _ = kadm.NewClient(client).CreateTopic(t.Context(), 1, 1, nil, "stuck") }() // It waits for the store.
	harness.Eventually(t, "the second stall", func() error {
		if strings.Count(b.Log(), "a log directory is stalled") < 2 {
			return errors.New("it is not logged")
		}
		return nil
	})
	b.Signal(syscall.SIGTERM)
	awaitCleanStop(t, sound)
	b.AwaitLog("broker stopped")
	thaw()
	b.Wait()
}

func awaitCleanStop(t *testing.T, dir string) {
	t.Helper()
	harness.Eventually(t, "a clean stop of "+dir, func() error {
		_, err := os.Stat(filepath.Join(dir, logdir.CleanShutdownFile))
		return err
	})
}

func noPartition(int32) bool { return false }

// outside selects the partitions that are not in a log directory.
func outside(dir string) func(partition int32) bool {
	return func(partition int32) bool {
		_, err := os.Stat(filepath.Join(dir, fmt.Sprint(frozenTopic, "-", partition)))
		return err != nil
	}
}

func writeToAllBut(t *testing.T, client *kgo.Client, out func(partition int32) bool) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), harness.Patience)
	defer cancel()
	var records []*kgo.Record
	for partition := range int32(frozenPartitions) {
		if !out(partition) {
			records = append(records, &kgo.Record{Topic: frozenTopic, Partition: partition, Value: []byte("value")})
		}
	}
	harness.Check(t, client.ProduceSync(ctx, records...).FirstErr())
}

// awaitInSyncBut waits until the first broker is in sync for just the partitions that are not out.
func awaitInSyncBut(t *testing.T, client *kgo.Client, out func(partition int32) bool) {
	t.Helper()
	harness.Eventually(t, "the in-sync sets", func() error {
		req := kmsg.NewPtrMetadataRequest()
		req.Topics = []kmsg.MetadataRequestTopic{{Topic: new(frozenTopic)}}
		resp, err := req.RequestWith(t.Context(), client)
		if err != nil {
			return err
		}
		for _, p := range resp.Topics[0].Partitions {
			if p.ErrorCode != 0 || slices.Contains(p.ISR, 1) == out(p.Partition) {
				return fmt.Errorf("partition %d has %v in sync, and error %d", p.Partition, p.ISR, p.ErrorCode)
			}
		}
		return kerr.ErrorForCode(resp.Topics[0].ErrorCode)
	})
}
