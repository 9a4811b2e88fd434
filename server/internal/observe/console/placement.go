package console

import "github.com/millrace-broker/millrace/server/internal/metadata"

// placement is where the controller says that a partition lives.
type placement struct {
	Index       int32   `json:"index"`
	Leader      int32   `json:"leader"`
	LeaderEpoch int32   `json:"leaderEpoch"`
	Replicas    []int32 `json:"replicas"`
	ISR         []int32 `json:"isr"`
	Offline     []int32 `json:"offline"`
	// DamagedOn is this broker if its own replica lacks records, which the controller does not announce.
	DamagedOn *int32 `json:"damagedOn"`
}

func (b *Broker) placementOf(topic string, p *metadata.Partition) placement {
	placed := placement{
		Index: p.Index, Leader: b.leaderOf(p), LeaderEpoch: p.LeaderEpoch, Replicas: p.Replicas, ISR: p.ISR, Offline: p.Offline,
	}
	if log := b.logOf(topic, p); log != nil && (len(log.Damage()) > 0 || log.Replica().Incomplete()) {
		placed.DamagedOn = &b.ID
	}
	return placed
}

// leaderOf returns a partition's leader if that is alive. A nil partition has none.
func (b *Broker) leaderOf(p *metadata.Partition) int32 {
	if p == nil || b.Metadata.Broker(p.Leader) == nil {
		return metadata.NoBroker
	}
	return p.Leader
}

func (p placement) leaderless() bool { return p.Leader == metadata.NoBroker }

func (p placement) underReplicated() bool { return len(p.ISR) < len(p.Replicas) }

func (p placement) troubled() bool {
	return p.leaderless() || p.underReplicated() || p.DamagedOn != nil
}

// health counts partitions. As in Kafka's metrics, one that is offline is not under-replicated too.
type health struct {
	Partitions      int `json:"partitions"`
	Offline         int `json:"offline"`
	UnderReplicated int `json:"underReplicated"`
	Damaged         int `json:"damaged"`
}

func (h *health) count(p placement) {
	h.Partitions++
	if p.leaderless() {
		h.Offline++
	} else if p.underReplicated() {
		h.UnderReplicated++
	}
	if p.DamagedOn != nil {
		h.Damaged++
	}
}
