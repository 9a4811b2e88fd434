package node

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/millrace-broker/millrace/engine"
	"github.com/millrace-broker/millrace/segment/batch"
)

const eightDays = 8 * 24 * time.Hour

// restore produces a record whose timestamp is past the default retention.
func (b *testBroker) restore(value string) {
	b.t.Helper()
	var builder batch.Builder
	builder.Add(time.Now().Add(-eightDays).UnixMilli(), nil, []byte(value))
	must(b.t, kerr.ErrorForCode(produce(b.t, b.connect(), placed.Topic, placed.Index, builder.Build()).ErrorCode))
}

// startAfterRetention runs a retention check, and returns where the placed partition starts then.
func (b *testBroker) startAfterRetention() int64 {
	b.t.Helper()
	must(b.t, b.scheduler.RunNow(engine.TaskRetention))
	log, err := b.engine.Log(placed)
	must(b.t, err)
	return log.Bounds().Start
}

func TestRestoredRecordsAreKeptFromTheirArrival(t *testing.T) {
	b := startBroker(t)
	testCluster{b}.place(b.id)
	b.restore("old")
	wantEqual(t, "start", b.startAfterRetention(), 0)
	b.awaitServed(0, "old")
}

func TestACopyKeepsTheTimeOfArrival(t *testing.T) {
	for name, copyLog := range map[string]func(*testing.T, testCluster) (holder *testBroker){
		"on another broker": func(t *testing.T, c testCluster) *testBroker {
			t.Helper()
			wantCode(t, c.reassign(2), nil)
			c.awaitPlaced(2, 2)
			return c[1]
		},
		"on another disk": func(t *testing.T, c testCluster) *testBroker {
			t.Helper()
			disk := t.TempDir()
			t.Cleanup(func() { _ = c[0].Close() }) // before the directory is removed
			c[0].restartWith("log.dirs=" + c[0].dir + "," + disk)
			req := kmsg.NewPtrAlterReplicaLogDirsRequest()
			req.Dirs = []kmsg.AlterReplicaLogDirsRequestDir{
				{Dir: disk, Topics: []kmsg.AlterReplicaLogDirsRequestDirTopic{{Topic: placed.Topic, Partitions: []int32{0}}}},
			}
			c[0].awaitServed(1, "arrived now") // Its metadata can name it as leader before it has taken that role.
			wantCode(t, ask[*kmsg.AlterReplicaLogDirsResponse](t, c[0].connect(), 2, req).Topics[0].Partitions[0].ErrorCode, nil)
			c[0].awaitLog("moved a log")
			return c[0]
		},
	} {
		t.Run(name, func(t *testing.T) {
			c := startCluster(t, 2, "log.initial.task.delay.ms=3600000", "log.retention.check.interval.ms=3600000")
			c.place(1)
			c[0].restore("arrived eight days ago")
			then := time.Now().Add(-eightDays)
			must(t, os.Chtimes(filepath.Join(c[0].dir, placed.String(), fmt.Sprintf("%020d.log", 0)), then, then))
			mustEdit(t, c[0].connect(), ofTopic(placed.Topic), "segment.bytes=100")
			log, err := c[0].engine.Log(placed)
			must(t, err)
			eventually(t, "small segments", func() bool { return log.Config().SegmentBytes == 100 })
			c[0].restore("arrived now")
			mustEdit(t, c[0].connect(), ofTopic(placed.Topic), "segment.bytes")
			eventually(t, "large segments", func() bool { return log.Config().SegmentBytes > 100 })

			wantEqual(t, "start", copyLog(t, c).startAfterRetention(), 1)
		})
	}
}
