package cli

import (
	"cmp"
	"fmt"
)

// PartitionID names a partition, in the same way in every command's text and JSON.
type PartitionID struct {
	Topic string `json:"topic"`
	Index int32  `json:"partition"`
}

func (id PartitionID) String() string { return fmt.Sprint(id.Topic, "-", id.Index) }

// ComparePartitions orders partitions by topic and index.
func ComparePartitions(a, b PartitionID) int {
	return cmp.Or(cmp.Compare(a.Topic, b.Topic), cmp.Compare(a.Index, b.Index))
}
