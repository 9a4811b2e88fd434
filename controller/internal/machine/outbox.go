package machine

import (
	"iter"
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/millrace-broker/millrace/internal/store/znode"
)

// outbox is what all brokers have yet to be told. What concerns one broker is kept with it.
type outbox struct {
	first          bool // Nothing has been sent in this term.
	brokersChanged bool
	published      set[*partition] // For UpdateMetadata.
	created        set[*partition] // No broker has a log for these yet.
	abandoned      set[*partition] // Of topics whose node was removed.
	asking         set[*partition] // Their replicas may have to be asked how far their logs go.
	compared       int             // How many comparisons have just begun.
	leaderless     int             // How many partitions have just lost their leader.
}

// Envelope is a request for a broker. Requests share memory, and must not be modified.
type Envelope struct {
	To      int32
	Request kmsg.Request
	// Replaceable means that [Machine.Resync] would make up for the loss of the request.
	Replaceable bool
}

// Output is what the driver is to send.
type Output struct {
	// Brokers lists the live brokers if they have changed, and is nil otherwise. What is still
	// queued for another broker, or for an earlier epoch of one of these, is void.
	Brokers []znode.Broker
	// Envelopes must reach each broker in this order, each once [Machine.Answered] has had the answer to the one before.
	Envelopes []Envelope
}

// announce has a partition's state sent to its replicas, and its metadata to everyone.
func (m *Machine) announce(p *partition) {
	m.outbox.published.add(p)
	for _, id := range p.assignment.Replicas {
		m.instruct(p, id)
	}
}

// instruct has a partition's state sent to one replica, unless that would restart a follower on a
// broker that is shutting down.
func (m *Machine) instruct(p *partition, id int32) {
	if b := m.brokers[id]; b != nil && (!b.stopping || p.state.Leader == id) {
		b.lead.add(p)
	}
}

// Drain returns the requests that the events since the last call have led to. It may be called
// only when [Machine.Next] has returned nil.
func (m *Machine) Drain() Output {
	box := m.outbox
	m.outbox = outbox{}
	clear(m.policies)
	if box.leaderless > 0 {
		m.log.Warn("partitions have no leader, because no in-sync replica is online", "count", box.leaderless)
	}
	if box.compared > 0 {
		m.log.Warn("comparing the logs of partitions that have no trusted replica online",
			"count", box.compared, "longest_wait", m.settings.ElectionWait)
	}
	r := &renderer{Machine: m, live: sortedValues(m.brokers), created: box.created}

	// Brokers must know each other before they are told whom to follow.
	introduced := r.introduce(box.first)
	r.dismiss(box.abandoned.take(byPartition))
	asking := box.asking.take(byPartition)
	for _, b := range r.live {
		misplaced := func(p *partition) bool { return !p.served() || !slices.Contains(p.assignment.Replicas, b.ID) }
		instructed := slices.DeleteFunc(b.lead.take(byPartition), misplaced)
		r.leaderAndISR(b, r.probe(b, instructed, introduced))
		r.askForEnds(b, asking)
	}
	published := slices.DeleteFunc(box.published.take(byPartition), unpublishable)
	if len(published) > 0 || box.brokersChanged && !introduced {
		r.updateMetadata(r.live, published)
	}
	for _, b := range r.live {
		for p := range b.erase {
			b.stop.add(p)
		}
		r.stopReplica(b, b.stop.take(byPartition), false)
		r.stopReplica(b, b.erase.take(byPartition), true)
	}

	output := Output{Envelopes: r.envelopes}
	if box.brokersChanged {
		output.Brokers = make([]znode.Broker, len(r.live))
		for i, b := range r.live {
			output.Brokers[i] = b.Broker
		}
	}
	return output
}

func unpublishable(p *partition) bool { return !p.served() && !p.topic.deleting }

// introduce sends everyone the list of brokers if there is a newcomer, who also gets every
// partition. A new controller sends the list alone, as all partitions are about to follow.
func (r *renderer) introduce(first bool) bool {
	var newcomers, others []*broker
	for _, b := range r.live {
		if b.uninformed && !first {
			newcomers = append(newcomers, b)
		} else {
			others = append(others, b)
		}
		b.uninformed = false
	}
	if len(newcomers) == 0 && !first {
		return false
	}
	r.updateMetadata(others, nil)
	if len(newcomers) > 0 {
		var all []*partition
		for _, t := range sortedValues(r.topics) {
			all = append(all, sortedValues(t.partitions)...)
		}
		r.updateMetadata(newcomers, slices.DeleteFunc(all, unpublishable))
	}
	return true
}

// dismiss ends the partitions of abandoned topics, ahead of any new topic with the same name.
func (r *renderer) dismiss(partitions []*partition) {
	if len(partitions) == 0 {
		return
	}
	r.updateMetadata(r.live, partitions)
	held := map[int32][]*partition{}
	for _, p := range partitions {
		for _, id := range p.assignment.Replicas {
			held[id] = append(held[id], p)
		}
	}
	for _, b := range r.live {
		r.stopReplica(b, held[b.ID], false)
	}
}

// perTopic splits sorted partitions by topic.
func perTopic(partitions []*partition) iter.Seq2[*topic, []*partition] {
	return func(yield func(*topic, []*partition) bool) {
		for rest := partitions; len(rest) > 0; {
			t, n := rest[0].topic, 1
			for n < len(rest) && rest[n].topic == t {
				n++
			}
			if !yield(t, rest[:n]) {
				return
			}
			rest = rest[n:]
		}
	}
}
