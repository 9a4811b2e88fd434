package metadata

import (
	"cmp"
	"slices"

	"github.com/millrace-broker/millrace/internal/kafka"

	"github.com/millrace-broker/millrace/internal/coordrecord"
)

// The topics in which the coordinators keep their state.
const (
	OffsetsTopic      = coordrecord.OffsetsTopic
	TransactionsTopic = coordrecord.TransactionsTopic
	ShareStateTopic   = coordrecord.ShareStateTopic
)

// IsInternal reports whether a topic belongs to a coordinator.
func IsInternal(topic string) bool {
	return topic == OffsetsTopic || topic == TransactionsTopic || topic == ShareStateTopic
}

// Broker is a live broker.
type Broker struct {
	ID        int32
	Rack      *string
	Endpoints []Endpoint
}

// Endpoint is the address that a broker advertises for one listener.
type Endpoint struct {
	Listener string
	Host     string
	Port     int32
}

// Endpoint returns the broker's address on a listener. A nil broker has none.
func (b *Broker) Endpoint(listener string) (Endpoint, bool) {
	if b != nil {
		for _, endpoint := range b.Endpoints {
			if endpoint.Listener == listener {
				return endpoint, true
			}
		}
	}
	return Endpoint{}, false
}

// Topic is a topic with its partitions, in order of index.
type Topic struct {
	Name       string
	ID         kafka.TopicID
	Partitions []*Partition
}

// Partition returns one of the topic's partitions, or nil. A nil topic has none.
func (t *Topic) Partition(index int32) *Partition {
	if t == nil {
		return nil
	}
	byIndex := func(p *Partition, index int32) int { return cmp.Compare(p.Index, index) }
	if i, found := slices.BinarySearchFunc(t.Partitions, index, byIndex); found {
		return t.Partitions[i]
	}
	return nil
}

// Partition is where a partition lives.
type Partition struct {
	Index                  int32
	Leader, LeaderEpoch    int32
	Replicas, ISR, Offline []int32
}
