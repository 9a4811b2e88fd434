package node

import (
	"context"
	"sync"
	"time"

	"github.com/millrace-broker/millrace/internal/store"
	"github.com/millrace-broker/millrace/server/internal/mark"
)

const (
	// markInterval is for a broker of a cluster that dies while nothing changes. Others may then go on without it,
	// and it knows a backup for one only if it has made a mark since.
	markInterval = 5 * time.Second
	// lastMarkPatience is the most that a store which does not answer can delay a stop.
	lastMarkPatience = 500 * time.Millisecond
)

// checkMark comes before anything is read from the store that could have records deleted, and before the broker
// follows the store's sessions for any other purpose.
func (b *Broker) checkMark(ctx context.Context) (err error) {
	b.mark, err = mark.Open(ctx, mark.Options{
		Cluster: b.clusterID, Broker: b.id, Store: b.store, Disk: b.options.Disk, Dirs: b.workingDirs, OnOlderStore: b.stop, Logger: b.log,
	})
	if err != nil {
		return err
	}
	b.onStop(b.store.OnSession(func(event store.SessionEvent) {
		if event == store.Established {
			b.mark.Verify(b.stopping)
		}
	}))
	return nil
}

// keepMark comes after the broker has registered, so that no second process with its id counts.
func (b *Broker) keepMark(ctx context.Context) error {
	stopWatching, err := b.mark.Watch(ctx)
	b.onStop(stopWatching)
	if err != nil {
		return err
	}
	marking, stopMarking := context.WithCancel(context.Background())
	var running sync.WaitGroup
	running.Go(func() { b.mark.Run(marking) })
	running.Go(func() {
		_ = b.cluster.Await(marking, func() bool { b.mark.Changed(); return false }) // which asks after each update
	})
	if !b.settings.Embedded() {
		b.every(markInterval, "mark", func(context.Context) { b.mark.Changed() })
	}
	b.onStop(func() {
		stopMarking()
		running.Wait()
		if status := b.quorumStatus(); status == nil || status.Works() {
			last, cancel := context.WithTimeout(context.Background(), lastMarkPatience)
			defer cancel()
			_ = b.mark.Mark(last) // Without it the stop is marked as a crash would be.
		}
	})
	return nil
}
