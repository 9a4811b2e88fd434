package lag

import (
	"context"
	"maps"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/millrace-broker/millrace/internal/kafka"
	"github.com/millrace-broker/millrace/server/internal/coordinator/group"
	"github.com/millrace-broker/millrace/server/internal/coordinator/share"
)

// parallelGroups is how many share groups' progress is asked for at once.
const parallelGroups = 16

// progress is where a share group stands in each of its partitions.
type progress = map[kafka.PartitionID]share.Summary

// shareProgress asks the share coordinators about the share groups among positions. The others get nil.
func (m *Monitor) shareProgress(positions []group.Position) []progress {
	ctx, cancel := context.WithTimeout(m.ctx, patience)
	defer cancel()
	found, room := make([]progress, len(positions)), MaxPositions
	var asking errgroup.Group
	asking.SetLimit(parallelGroups)
	for i, position := range positions {
		if position.Type != group.Share || room <= 0 {
			continue
		}
		room -= len(position.Offsets)
		ids := make([]kafka.PartitionID, len(position.Offsets))
		for j, o := range position.Offsets {
			ids[j] = kafka.PartitionID{Topic: o.TopicID, Index: o.Partition.Index}
		}
		asking.Go(func() error { found[i] = m.opts.Summaries(ctx, position.ID, ids); return nil })
	}
	_ = asking.Wait() // a failure is in its summary
	return found
}

// questionFor returns what to ask a partition's leader, unless it is not known where the group stands.
func questionFor(position group.Position, o group.Offset, shares progress) (q question, known bool) {
	q = question{reader: reader{position.ID, o.Partition}, committed: o.Offset.Offset}
	if position.Type != group.Share {
		return q, true
	}
	summary, found := shares[kafka.PartitionID{Topic: o.TopicID, Index: o.Partition.Index}]
	if !found || summary.Err != nil || summary.StartOffset < 0 { // the first fetch decides where it begins
		return q, false
	}
	q.committed, q.finished = summary.StartOffset, int64(max(summary.DeliveryComplete, 0))
	return q, true
}

// Ends asks the leaders for the high watermarks of partitions now, and leaves out those that they do not tell.
func (m *Monitor) Ends(ctx context.Context, partitions []kafka.Partition) map[kafka.Partition]int64 {
	questions := map[int32][]question{}
	for _, id := range partitions {
		if state := m.opts.Metadata.Partition(id); state != nil && m.opts.Metadata.Broker(state.Leader) != nil {
			questions[state.Leader] = append(questions[state.Leader], question{reader: reader{partition: id}})
		}
	}
	var mu sync.Mutex // guards measured
	var asking sync.WaitGroup
	measured := map[reader]Partition{}
	for leader, its := range questions {
		asking.Go(func() {
			link := m.opts.Connect(leader)
			defer link.Close()
			told, _ := measure(ctx, link, its)
			mu.Lock()
			defer mu.Unlock()
			maps.Copy(measured, told)
		})
	}
	asking.Wait()
	ends := make(map[kafka.Partition]int64, len(measured))
	for _, p := range measured {
		ends[p.ID] = p.End
	}
	return ends
}
