package node

import (
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/millrace-broker/millrace/internal/vfs"
)

// fillableDisk makes no directory while it is full.
type fillableDisk struct {
	vfs.OS
	full *atomic.Bool
}

func (d fillableDisk) Mkdir(path string) error {
	if d.full.Load() {
		return syscall.ENOSPC
	}
	return d.OS.Mkdir(path)
}

func TestTopicsCreatedOnAFullDiskComeOnlineWhenSpaceReturns(t *testing.T) {
	var full atomic.Bool
	b := newBroker(t, "replica.lag.time.max.ms=500")
	b.disk = fillableDisk{full: &full}
	b.start()
	full.Store(true)
	// Without a time-out, as the topic has a leader only for the moment until its broker refuses it.
	ask[*kmsg.CreateTopicsResponse](t, b.connect(), 7, &kmsg.CreateTopicsRequest{Topics: []kmsg.CreateTopicsRequestTopic{topicSpec("late", 1, 1)}})
	b.awaitLog(`cannot host a partition" partition=late-0`)
	ask[*kmsg.FindCoordinatorResponse](t, b.connect(), 3, &kmsg.FindCoordinatorRequest{CoordinatorKey: "g"})
	b.awaitLog(`cannot host a partition" partition=__consumer_offsets`)

	full.Store(false)
	conn := b.connect()
	eventually(t, "a leader", func() bool {
		return describeTopic(t, conn, 12, "late", false).Partitions[0].Leader == b.id
	})
	must(t, b.client().ProduceSync(t.Context(), &kgo.Record{Topic: "late"}).FirstErr())
	testCluster{b}.groupCoordinator("g")
	b.groupClient("g", "late").commit("late", 1)
}
