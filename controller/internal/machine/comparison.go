package machine

import (
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/millrace-broker/millrace/internal/store/znode"
	"github.com/millrace-broker/millrace/internal/wire"
)

const (
	// reportPatience is for the reports of live replicas, in an election that need not wait for anything else.
	reportPatience = 5 * time.Second

	firstListOffsetsWithTags = 6
	latestOffset             = -1
	// anyLeaderEpoch is asked for because Kafka does not take on the epoch of a state without a leader.
	anyLeaderEpoch = -1
)

// comparison is an election among replicas of which none is trusted. They are asked how far their logs go,
// once they have been told that there is no leader. It is not stored: the next controller asks again.
type comparison struct {
	forced     bool // An operator has asked for an unclean election.
	exhaustive bool // Every replica that could have a longer log has reported.
	waited     time.Duration
	asked      map[int32]kmsg.Request
	refused    set[int32] // To be asked again.
	reports    map[int32]report
}

// forget voids what an earlier registration of a broker was asked, and has said.
func (c *comparison) forget(id int32) {
	if c != nil {
		delete(c.asked, id)
		delete(c.refused, id)
		delete(c.reports, id)
	}
}

// candidates returns the replicas that could lead now, the ones that a reassignment is still filling last.
// One whose assignment has yet to be stored does not count.
func (m *Machine) candidates(p *partition) []int32 {
	assignment := p.planned()
	live := keep(within(assignment.Replicas, p.assignment.Replicas), func(id int32) bool { return m.eligible(p, id) })
	return union(without(live, assignment.Adding), live)
}

// awaitsComparison reports whether the stored state lets a replica lead only after its log has been compared.
func (p *partition) awaitsComparison(id int32) bool {
	return p.state.Leader == znode.NoLeader && slices.Contains(p.state.Unsure, id) && len(p.assignment.Replicas) > 1
}

// compare begins, continues or ends a comparison, and returns the replica that is to lead.
func (m *Machine) compare(p *partition) (winner int32, found bool) {
	candidates, unsure := m.candidates(p), m.claimsOf(p).unsure
	forced := p.unclean || p.comparison != nil && p.comparison.forced
	unclean := forced || m.policies[p.topic.name].Unclean
	if len(candidates) == 0 || !unclean && len(within(candidates, unsure)) == 0 {
		m.endComparison(p)
		// An only replica that has lost its log may go on empty, if an operator asks for it.
		only := p.assignment.Replicas[0]
		return only, forced && len(p.assignment.Replicas) == 1 && m.brokers[only] != nil && !m.brokers[only].stopping
	}
	if unclean && len(candidates) == 1 {
		return candidates[0], true
	}
	if p.comparison == nil {
		p.comparison = &comparison{asked: map[int32]kmsg.Request{}, reports: map[int32]report{}}
		m.comparing.add(p)
		m.outbox.compared++
	}
	p.comparison.forced, p.comparison.exhaustive = forced, false
	m.outbox.asking.add(p)
	return m.judge(p, candidates, unclean)
}

// judge returns the winner of a comparison, once it has waited long enough.
func (m *Machine) judge(p *partition, candidates []int32, unclean bool) (winner int32, found bool) {
	c, unsure := p.comparison, m.claimsOf(p).unsure
	var reports []report
	for _, id := range candidates {
		if r, reported := c.reports[id]; reported {
			r.claims = slices.Contains(unsure, id) && !r.Replaced
			reports = append(reports, r)
		}
	}
	liveReported := len(reports) == len(candidates)
	patient := !liveReported && c.waited < reportPatience
	overdue := !patient && c.waited >= m.settings.ElectionWait
	switch claimed := slices.ContainsFunc(reports, report.hasClaim); {
	case len(reports) == 0 && unclean:
		return candidates[0], !patient
	case !claimed && !unclean:
		// A broker that may not be asked must not keep its partitions offline for good.
		if silent := keep(within(candidates, unsure), c.refused.has); len(silent) > 0 {
			return silent[0], overdue
		}
		return 0, false
	default:
		best := longest(reports)
		c.exhaustive = claimed && liveReported && len(m.awaited(p, best)) == 0
		return best.broker, c.exhaustive || unclean && !patient || overdue && !best.lacksCommitted(reports)
	}
}

// awaited returns the replicas that are away, or whose disk is, and may return with a longer log than the best so far.
func (m *Machine) awaited(p *partition, best report) []int32 {
	claimed := m.claimsOf(p).all()
	rivals := claimed
	// Without the epochs of a log that has records, nothing shows that a replica with no claim has more of the same.
	if best.detailed || best.end == 0 {
		// One that has no claim and still holds an earlier topic's log has never had a record of this one.
		mayHaveMore := func(id int32) bool {
			return slices.Contains(claimed, id) || m.brokers[id] == nil || m.online(p, id) || !p.leftovers.has(id)
		}
		rivals = keep(within(p.planned().Replicas, p.assignment.Replicas), mayHaveMore)
	}
	return keep(rivals, func(id int32) bool { return !m.eligible(p, id) })
}

func (m *Machine) endComparison(p *partition) {
	p.comparison = nil
	delete(m.comparing, p)
}

// Waiting reports whether an election depends on time, so that [Machine.Waited] must be called.
func (m *Machine) Waiting() bool {
	for p := range m.comparing {
		if c := p.comparison; c.waited < max(m.settings.ElectionWait, reportPatience) || len(c.refused) > 0 {
			return true
		}
	}
	return false
}

// Waited reports that time has passed.
func (m *Machine) Waited(elapsed time.Duration) {
	for p := range m.comparing {
		c := p.comparison
		passes := func(limit time.Duration) bool { return c.waited < limit && limit <= c.waited+elapsed }
		if passes(m.settings.ElectionWait) || passes(reportPatience) || len(c.refused) > 0 {
			m.touched.add(p)
		}
		c.waited += elapsed
		for id := range c.refused {
			delete(c.asked, id)
		}
	}
}

// Electing reports whether an election that an operator has asked for has yet to end.
func (m *Machine) Electing() bool {
	for p := range m.comparing {
		if p.comparison.forced {
			return true
		}
	}
	return false
}

// askForEnds sends ListOffsets for those of the partitions that a broker has yet to be asked about.
func (r *renderer) askForEnds(to *broker, partitions []*partition) {
	partitions = slices.DeleteFunc(slices.Clone(partitions), func(p *partition) bool {
		return p.comparison == nil || p.comparison.asked[to.ID] != nil || !slices.Contains(r.candidates(p), to.ID)
	})
	const maxPartitions = 1000 // Well within a broker's caps on a client's request.
	for batch := range slices.Chunk(partitions, maxPartitions) {
		req := &kmsg.ListOffsetsRequest{Version: firstListOffsetsWithTags, ReplicaID: wire.DebuggingReplica}
		for t, partitions := range perTopic(batch) {
			asked := kmsg.ListOffsetsRequestTopic{Topic: t.name}
			for _, p := range partitions {
				p.comparison.asked[to.ID] = req
				asked.Partitions = append(asked.Partitions, kmsg.ListOffsetsRequestTopicPartition{
					Partition: p.index, CurrentLeaderEpoch: anyLeaderEpoch, Timestamp: latestOffset,
				})
			}
			req.Topics = append(req.Topics, asked)
		}
		r.envelopes = append(r.envelopes, Envelope{To: to.ID, Request: req})
	}
}

func (m *Machine) endsReported(b *broker, req kmsg.Request, resp *kmsg.ListOffsetsResponse) {
	var refusal error
	for _, topic := range resp.Topics {
		for i := range topic.Partitions {
			answer := &topic.Partitions[i]
			p := m.find(topic.Topic, answer.Partition)
			if p == nil || p.comparison == nil || p.comparison.asked[b.ID] != req {
				continue
			}
			m.touched.add(p)
			c := p.comparison
			if answer.ErrorCode == 0 {
				r := report{broker: b.ID, end: answer.Offset}
				r.LogReport, r.detailed = wire.LogReportIn(&answer.UnknownTags)
				c.reports[b.ID] = r
				delete(c.refused, b.ID)
			} else if m.online(p, b.ID) && !c.refused.has(b.ID) {
				c.refused.add(b.ID)
				refusal = kerr.ErrorForCode(answer.ErrorCode)
			}
		}
	}
	if refusal != nil {
		m.log.Warn("a broker does not say how far its logs go; will keep asking", "id", b.ID, "error", refusal)
	}
}
