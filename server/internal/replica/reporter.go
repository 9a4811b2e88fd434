package replica

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/millrace-broker/millrace/internal/kafka"
	"github.com/millrace-broker/millrace/internal/sched"
	"github.com/millrace-broker/millrace/internal/wire"
	"github.com/millrace-broker/millrace/server/internal/replica/isr"
)

const (
	firstAlterPartitionByTopicID = 2
	reportRetryDelay             = 50 * time.Millisecond
)

// report is a proposed in-sync set on its way to the controller.
type report struct {
	partition   *Partition
	topicID     kafka.TopicID
	leaderEpoch int32
	proposal    *isr.Proposal
}

// reporter sends AlterPartition requests: one at a time, each with all that has queued up.
type reporter struct {
	m    *Manager
	wake sched.Signal

	mu     sync.Mutex // guards queued
	queued map[kafka.Partition]*report
}

func newReporter(m *Manager) *reporter {
	return &reporter{m: m, wake: sched.NewSignal(), queued: map[kafka.Partition]*report{}}
}

// proposeLocked queues a proposal, unless it is nil. The caller holds both locks.
func (p *Partition) proposeLocked(proposal *isr.Proposal) {
	if proposal == nil {
		return
	}
	r := p.m.reporter
	r.mu.Lock()
	defer r.mu.Unlock()
	r.queued[p.id] = &report{partition: p, topicID: p.log.TopicID(), leaderEpoch: p.leaderEpoch, proposal: proposal}
	r.wake.Raise()
}

// expireFollowers proposes to drop the followers that have not kept up.
func (m *Manager) expireFollowers(context.Context) {
	for _, p := range m.partitions.all() {
		p.asLeader(func() {
			p.proposeLocked(p.leader.ProposeRecovered()) // if the first report was refused
			p.proposeLocked(p.leader.ProposeShrink(p.log.Bounds().End, time.Now()))
			p.proposeLocked(p.leader.ProposeUnchanged(p.settings.MinISR))
			p.notifyLocked(p.advanceLocked())
		})
	}
}

func (r *reporter) run(ctx context.Context) {
	for {
		select {
		case <-r.wake:
		case <-ctx.Done():
			return
		}
		r.mu.Lock()
		reports := r.queued
		r.queued = map[kafka.Partition]*report{}
		r.mu.Unlock()

		if err := r.send(ctx, reports); err != nil && ctx.Err() == nil {
			r.m.peerLog.Warn("cannot report in-sync replicas to the controller; retrying", "error", err)
		}
		if r.requeue(reports) {
			_ = sched.Sleep(ctx, reportRetryDelay) // the loop ends with ctx
		}
	}
}

// requeue keeps the unanswered reports that still matter, and reports whether there were any.
func (r *reporter) requeue(unanswered map[kafka.Partition]*report) (retry bool) {
	for id, rep := range unanswered {
		rep.partition.asLeader(func() {
			if rep.partition.leader.Awaits(rep.proposal) {
				r.mu.Lock()
				defer r.mu.Unlock()
				r.queued[id], retry = rep, true
				r.wake.Raise()
			}
		})
	}
	return retry
}

// send removes from reports those that got a final answer.
func (r *reporter) send(ctx context.Context, reports map[kafka.Partition]*report) error {
	if len(reports) == 0 {
		return nil
	}
	req, names := r.request(reports)
	resp, err := req.RequestWith(ctx, r.m.opts.Controller)
	if err == nil {
		err = kerr.ErrorForCode(resp.ErrorCode)
	}
	if err != nil {
		return err
	}
	for _, topic := range resp.Topics {
		name := topic.Topic
		if req.Version >= firstAlterPartitionByTopicID {
			name = names[topic.TopidID]
		}
		for i := range topic.Partitions {
			id := kafka.Partition{Topic: name, Index: topic.Partitions[i].Partition}
			if rep := reports[id]; rep != nil && rep.answer(&topic.Partitions[i]) {
				delete(reports, id)
				r.m.handOverIfIncomplete(rep.partition)
			}
		}
	}
	return nil
}

func (r *reporter) request(reports map[kafka.Partition]*report) (*kmsg.AlterPartitionRequest, map[kafka.TopicID]string) {
	req := kmsg.NewPtrAlterPartitionRequest()
	req.Version = r.m.opts.AlterPartitionVersion
	req.BrokerID, req.BrokerEpoch = r.m.opts.BrokerID, r.m.opts.BrokerEpoch()
	names := map[kafka.TopicID]string{}
	positions := map[string]int{}
	for id, rep := range reports {
		i, seen := positions[id.Topic]
		if !seen {
			i, positions[id.Topic], names[rep.topicID] = len(req.Topics), len(req.Topics), id.Topic
			req.Topics = append(req.Topics, kmsg.AlterPartitionRequestTopic{Topic: id.Topic, TopicID: rep.topicID})
		}
		if !rep.topicID.Known() {
			req.Version = min(req.Version, firstAlterPartitionByTopicID-1)
		}
		req.Topics[i].Partitions = append(req.Topics[i].Partitions, rep.encode())
	}
	return req, names
}

func (rep *report) encode() kmsg.AlterPartitionRequestTopicPartition {
	out := kmsg.NewAlterPartitionRequestTopicPartition()
	out.Partition, out.LeaderEpoch = rep.partition.id.Index, rep.leaderEpoch
	out.PartitionEpoch, out.NewISR = rep.proposal.PartitionEpoch, rep.proposal.ISR
	for _, id := range rep.proposal.ISR {
		member := kmsg.AlterPartitionRequestTopicPartitionNewEpochISR{BrokerID: id, BrokerEpoch: isr.Unknown}
		if id == rep.proposal.Joining {
			member.BrokerEpoch = rep.proposal.JoiningEpoch
		}
		out.NewEpochISR = append(out.NewEpochISR, member)
	}
	return out
}

// outdated are the answers of a controller that has moved on, and will send a new epoch.
var outdated = []error{
	kerr.UnknownTopicOrPartition, kerr.UnknownTopicID, kerr.FencedLeaderEpoch,
	kerr.InvalidUpdateVersion, kerr.InvalidRequest, kerr.NewLeaderElected,
}

// answer applies the controller's verdict, and reports whether it was final.
func (rep *report) answer(verdict *kmsg.AlterPartitionResponseTopicPartition) (final bool) {
	p, err := rep.partition, kerr.ErrorForCode(verdict.ErrorCode)
	final = true
	p.asLeader(func() {
		switch {
		case !p.leader.Awaits(rep.proposal):
		case err == nil && verdict.LeaderEpoch == rep.leaderEpoch && verdict.PartitionEpoch >= rep.proposal.PartitionEpoch:
			p.m.Counters.countISRChange(p.leader.InSyncCount(), len(verdict.ISR))
			p.leader.Confirm(verdict.ISR, verdict.PartitionEpoch, wire.HasEligible(&verdict.UnknownTags), time.Now())
			p.m.log.Info("in-sync replicas changed", "partition", p.id, "isr", verdict.ISR)
		case errors.Is(err, kerr.IneligibleReplica), errors.Is(err, kerr.OperationNotAttempted):
			p.leader.Withdraw(time.Now())
		case err != nil && !slices.Contains(outdated, err):
			final = false
		}
		p.notifyLocked(AttendanceChanged | p.advanceLocked())
	})
	return final
}
