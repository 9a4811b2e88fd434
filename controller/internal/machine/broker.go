package machine

import (
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/millrace-broker/millrace/internal/store/znode"
)

// broker is one registration of a live broker. The next replaces it, and so clears all of this.
type broker struct {
	znode.Broker
	stopping  bool            // It has asked for a controlled shutdown.
	failed    set[*partition] // Replicas for which it has reported that it cannot open the log.
	retried   set[*partition] // Those that had failed, and were let into a comparison.
	probed    set[*partition] // Those that it leads alone, which it is told after its next answer.
	shortages shortages

	// What Drain is to send it.
	uninformed        bool // It needs every partition's metadata.
	lead, stop, erase set[*partition]
}

// byBroker holds a set of partitions for each broker that has any.
type byBroker map[int32]set[*partition]

func (index byBroker) add(id int32, p *partition) {
	partitions := index[id]
	partitions.add(p)
	index[id] = partitions
}

func (index byBroker) remove(id int32, p *partition) {
	delete(index[id], p)
	if len(index[id]) == 0 {
		delete(index, id)
	}
}

// online reports whether a replica is on a live broker and a working disk.
func (m *Machine) online(p *partition, id int32) bool {
	b := m.brokers[id]
	return b != nil && !b.failed.has(p)
}

// eligible reports whether a replica may be given leadership or a place in the ISR.
func (m *Machine) eligible(p *partition, id int32) bool {
	return m.online(p, id) && !m.brokers[id].stopping
}

// BrokerEpoch returns the epoch of a live broker.
func (m *Machine) BrokerEpoch(id int32) (epoch int64, live bool) {
	b := m.brokers[id]
	if b == nil {
		return 0, false
	}
	return b.Epoch, true
}

// BrokersRead reports all the registered brokers.
func (m *Machine) BrokersRead(registered []znode.Broker) {
	var present set[int32]
	for _, r := range registered {
		present.add(r.ID)
		switch known := m.brokers[r.ID]; {
		case known == nil || known.Epoch != r.Epoch:
			m.log.Info("broker is live", "id", r.ID, "epoch", r.Epoch,
				"restarted", known != nil && known.RunningSince() != r.RunningSince())
			m.join(r)
		case known.Rack != r.Rack || !slices.Equal(known.Endpoints, r.Endpoints):
			m.log.Info("broker changed its registration", "id", r.ID)
			m.outbox.brokersChanged = true
		}
		m.updateRegistration(r)
	}
	for _, b := range sortedValues(m.brokers) {
		if !present.has(b.ID) {
			m.log.Info("broker is gone", "id", b.ID, "controlled", b.stopping)
			m.leave(b.ID)
		}
	}
}

func (m *Machine) updateRegistration(r znode.Broker) {
	b := m.brokers[r.ID]
	if r.MinISR != b.MinISR {
		for p := range m.hosted[r.ID] {
			m.touched.add(p)
		}
	}
	b.Broker, m.lastSeen[r.ID] = r, r
}

func (m *Machine) join(registration znode.Broker) {
	b := &broker{Broker: registration}
	m.brokers[b.ID] = b
	m.outbox.brokersChanged = true
	m.Resync(b.ID)
	m.repeatDeletions(b)
	restarted := m.lastSeen[b.ID].RunningSince() != b.RunningSince()
	for p := range m.hosted[b.ID] {
		p.noteStart(b, restarted)
		p.comparison.forget(b.ID)
		m.touched.add(p)
		m.outbox.published.add(p)
	}
}

func (m *Machine) leave(id int32) {
	delete(m.brokers, id)
	m.outbox.brokersChanged = true
	for p := range m.hosted[id] {
		m.touched.add(p)
		m.outbox.published.add(p)
	}
}

// Resync sends a broker the whole state again, which makes up for any replaceable [Envelope] that
// it has missed.
func (m *Machine) Resync(id int32) {
	if b := m.brokers[id]; b != nil {
		b.uninformed = true
		m.instructAll(b)
	}
}

// ProbeReplicas reports that a broker has lost a log directory, or got one back. It is sent the state of all its
// replicas, and its answer tells which of them are affected. It is also asked again for the deletions that it owes.
func (m *Machine) ProbeReplicas(id int32) {
	if b := m.brokers[id]; b != nil {
		m.instructAll(b)
		m.repeatDeletions(b)
	}
}

func (m *Machine) instructAll(b *broker) {
	b.shortages.probe()
	for p := range m.hosted[b.ID] {
		m.instruct(p, b.ID)
	}
}

func (m *Machine) repeatDeletions(b *broker) {
	for p := range m.hosted[b.ID] {
		if slices.Contains(p.undeleted, b.ID) {
			b.erase.add(p)
		}
	}
	for p := range m.evicted[b.ID] {
		b.erase.add(p)
	}
}

// ControlledShutdown takes a broker out of every ISR that can spare it, and keeps it out. The
// reply lists the replicated partitions that it still leads.
func (m *Machine) ControlledShutdown(req *kmsg.ControlledShutdownRequest) (reply func() *kmsg.ControlledShutdownResponse) {
	resp := req.ResponseKind().(*kmsg.ControlledShutdownResponse)
	b := m.brokers[req.BrokerID]
	var led set[*partition]
	switch {
	case b == nil:
		resp.ErrorCode = kerr.BrokerNotAvailable.Code
	case req.Version >= 2 && req.BrokerEpoch != unknownBrokerEpoch && req.BrokerEpoch < b.Epoch:
		resp.ErrorCode = kerr.StaleBrokerEpoch.Code
	default:
		m.log.Info("broker is shutting down", "id", b.ID)
		led = m.retire(b)
	}
	return func() *kmsg.ControlledShutdownResponse {
		for _, p := range led.take(byPartition) {
			if p.state.Leader == req.BrokerID {
				remaining := kmsg.ControlledShutdownResponsePartitionsRemaining{Topic: p.topic.name, Partition: p.index}
				resp.PartitionsRemaining = append(resp.PartitionsRemaining, remaining)
			}
		}
		return resp
	}
}

const unknownBrokerEpoch = -1

// retire stops a broker's followers, and returns the partitions whose leadership it should give up.
func (m *Machine) retire(b *broker) (led set[*partition]) {
	b.stopping = true
	for p := range m.hosted[b.ID] {
		if !p.served() || len(p.assignment.Replicas) == 1 {
			continue
		}
		m.touched.add(p)
		if p.state.Leader == b.ID {
			led.add(p)
		} else {
			b.stop.add(p)
		}
	}
	return led
}
