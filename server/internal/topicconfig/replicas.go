package topicconfig

import (
	"strconv"
	"strings"
)

// Replicas is the set of a topic's replicas that a throttle applies to.
type Replicas struct {
	all    bool
	listed map[[2]int32]bool
}

// replicasIn takes items that the setting's parser has accepted.
func replicasIn(items []string) (set Replicas) {
	for _, item := range items {
		if item == "*" {
			return Replicas{all: true}
		}
		partitionText, brokerText, _ := strings.Cut(item, ":")
		partition, partitionErr := strconv.ParseInt(partitionText, 10, 32)
		broker, brokerErr := strconv.ParseInt(brokerText, 10, 32)
		if partitionErr != nil || brokerErr != nil {
			continue // too large to name any replica
		}
		if set.listed == nil {
			set.listed = map[[2]int32]bool{}
		}
		set.listed[[2]int32{int32(partition), int32(broker)}] = true
	}
	return set
}

// Has reports whether a partition's replica on a broker is in the set.
func (r Replicas) Has(partition, broker int32) bool {
	return r.all || r.listed[[2]int32{partition, broker}]
}
