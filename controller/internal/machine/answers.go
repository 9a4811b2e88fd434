package machine

import (
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/millrace-broker/millrace/internal/store/znode"
	"github.com/millrace-broker/millrace/internal/wire"
)

const firstLeaderAndISRByTopicID = 5

// Answer is a broker's response to the request of an [Envelope].
type Answer struct {
	Broker      int32
	BrokerEpoch int64
	Request     kmsg.Request
	Response    kmsg.Response
}

// Answered reports a broker's response. One from an earlier registration of the broker is ignored.
func (m *Machine) Answered(answer Answer) {
	b := m.brokers[answer.Broker]
	if b == nil || b.Epoch != answer.BrokerEpoch {
		return
	}
	m.heardFrom(b)
	var code int16
	switch resp := answer.Response.(type) {
	case *kmsg.UpdateMetadataResponse:
		code = resp.ErrorCode
	case *kmsg.LeaderAndISRResponse:
		code = resp.ErrorCode
		if code == 0 {
			m.replicasInstructed(b, resp)
		}
	case *kmsg.ListOffsetsResponse:
		m.endsReported(b, answer.Request, resp)
	case *kmsg.StopReplicaResponse:
		req, matches := answer.Request.(*kmsg.StopReplicaRequest)
		code = resp.ErrorCode
		if code == 0 && matches {
			m.replicasStopped(b, req, resp)
		}
	}
	if code != 0 {
		m.log.Warn("a broker refused a request", "id", b.ID,
			"request", kmsg.NameForKey(answer.Request.Key()), "error", kerr.ErrorForCode(code))
	}
}

func (m *Machine) replicasInstructed(b *broker, resp *kmsg.LeaderAndISRResponse) {
	failedBefore := len(b.failed)
	note := func(t *topic, result kmsg.LeaderAndISRResponseTopicPartition) {
		if t == nil {
			return
		}
		if p := t.partitions[result.Partition]; p != nil && slices.Contains(p.assignment.Replicas, b.ID) {
			m.replicaInstructed(b, p, result)
		}
	}
	if m.Protocol().LeaderAndISR < firstLeaderAndISRByTopicID {
		for _, result := range resp.Partitions {
			note(m.topics[result.Topic], result)
		}
	} else {
		for _, topic := range resp.Topics {
			for _, result := range topic.Partitions {
				note(m.topicsByID[topic.TopicID], result)
			}
		}
	}
	if len(b.failed) > failedBefore {
		m.log.Warn("replicas are offline, because their broker cannot open their logs", "id", b.ID, "count", len(b.failed))
	}
}

func (m *Machine) replicaInstructed(b *broker, p *partition, result kmsg.LeaderAndISRResponseTopicPartition) {
	code := result.ErrorCode
	relieved := b.shortages.answered(p, code, wire.HasShortage(&result.UnknownTags), b.failed.has(p))
	if code == 0 && p.state.Leader != znode.NoLeader {
		delete(b.retried, p) // It has taken a role since, so it may be compared again after its disk's next stall.
	}
	p.noteLeftover(b.ID, code == kerr.InconsistentTopicID.Code)
	switch failed := b.failed.has(p); {
	case code == kerr.KafkaStorageError.Code && !failed:
		b.failed.add(p)
	case relieved && failed:
		delete(b.failed, p)
	case code == 0 && failed && !slices.Contains(p.state.ISR, b.ID):
		// It works again, and must catch up like any follower. The last ISR member is not believed:
		// it would lead with whatever it has now.
		delete(b.failed, p)
	case code == 0 && failed && p.awaitsComparison(b.ID) && !b.retried.has(p):
		// It refused to lead, as a short log does, but can be compared. Only once, as it may refuse again if it wins.
		delete(b.failed, p)
		b.retried.add(p)
	case code == kerr.InconsistentTopicID.Code && !failed:
		m.log.Error("a broker holds the log of an earlier topic with this name; if its replica stays offline, remove that directory",
			"id", b.ID, "partition", p.name())
		b.failed.add(p)
	default:
		return
	}
	p.comparison.forget(b.ID)
	m.touched.add(p)
	m.outbox.published.add(p)
}

func (p *partition) noteLeftover(id int32, has bool) {
	if has {
		p.leftovers.add(id)
	} else {
		delete(p.leftovers, id)
	}
}

func (m *Machine) replicasStopped(b *broker, req *kmsg.StopReplicaRequest, resp *kmsg.StopReplicaResponse) {
	var erasing set[*partition]
	for _, topic := range req.Topics {
		for _, state := range topic.PartitionStates {
			p := m.find(topic.Topic, state.Partition)
			if p != nil && state.Delete && p.topic.deleting == (state.LeaderEpoch == duringDeletion) {
				erasing.add(p)
			}
		}
	}
	failures, cause := 0, int16(0)
	for _, result := range resp.Partitions {
		switch p := m.find(result.Topic, result.Partition); {
		case !erasing.has(p):
		case result.ErrorCode == 0:
			m.evicted.remove(b.ID, p)
			m.replicaDeleted(p, b.ID)
		default:
			failures, cause = failures+1, result.ErrorCode
		}
	}
	if failures > 0 {
		m.log.Warn("a broker could not delete replicas; the deletion resumes when its disk answers or it restarts",
			"id", b.ID, "count", failures, "error", kerr.ErrorForCode(cause))
	}
}
