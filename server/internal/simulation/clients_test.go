package simulation

import (
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/millrace-broker/millrace/engine"
	"github.com/millrace-broker/millrace/internal/store/znode"
	"github.com/millrace-broker/millrace/segment/batch"
	"github.com/millrace-broker/millrace/server/internal/replica"
)

const anyEpoch = -1

// leading returns the partition and its log if the process believes that it leads, rightly or not.
func (p *process) leading() (*replica.Partition, *engine.Log) {
	if p == nil || p.paused() {
		return nil, nil
	}
	hosted, err := p.handlers.Replicas.Partition(partition)
	if err != nil {
		return nil, nil
	}
	log, err := hosted.Log(anyEpoch)
	if err != nil {
		return nil, nil
	}
	return hosted, log
}

// produce offers a record, with acks=all, to each broker that would take one.
func (w *world) produce() {
	for _, n := range w.nodes {
		p := n.process
		hosted, log := p.leading()
		if hosted == nil {
			continue
		}
		w.records++
		value := strconv.Itoa(w.records)
		var builder batch.Builder
		builder.Add(time.Now().UnixMilli(), nil, []byte(value))
		writes := []replica.Write{{Partition: hosted, Records: builder.Build()}}
		new(replica.Appender).Append(writes, replica.AppendOptions{AllAcks: true})
		p.running.Go(func() {
			if replica.Await(p.ctx, writes, time.Now().Add(longestOutage)); writes[0].Err == nil {
				w.post(fmt.Sprint("acknowledged ", value), func() { w.topic.acknowledged(log, writes[0].Result.LastOffset, value) })
			}
		})
	}
}

func (p *process) deleteRecords() {
	if hosted, _ := p.leading(); hosted != nil {
		_, err := hosted.DeleteRecords(replica.UpToHighWatermark)
		p.must(err)
	}
}

// rescue does as the manual says when no replica that was last in sync has kept its log,
// or none has kept all of it and another cannot be opened.
// The election is unclean, and must lose nothing all the same.
func (t *topic) rescue() {
	// A short log waits for good for one that cannot be opened, as that may be mended.
	unopened := !t.deleting && slices.ContainsFunc(t.assignment().Replicas, func(id int32) bool { return t.mirrors[id].log == nil })
	hasLog := func(id int32) bool {
		log := t.mirrors[id].log
		return log != nil && !log.Replica().Shortfall().Replaced && (!unopened || log.Replica().Shortfall().HighWatermark == 0)
	}
	last := slices.Concat(t.state.ISR, t.state.Eligible, t.state.Unsure)
	if p := t.nodes[0].process; p != nil && t.state.Leader == znode.NoLeader && !slices.ContainsFunc(last, hasLog) {
		t.note("an operator holds an unclean election")
		p.ask(&kmsg.ElectLeadersRequest{Version: 2, ElectionType: 1}, func() {})
	}
}
