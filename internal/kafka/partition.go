package kafka

import (
	"bytes"
	"cmp"
	"strconv"
)

// Partition names one partition of a topic. Its JSON is that of znodes and of the commands.
type Partition struct {
	Topic string `json:"topic"`
	Index int32  `json:"partition"`
}

// String returns the name as Kafka writes it, such as "orders-3". It is also the name of the log's directory.
func (p Partition) String() string { return p.Topic + "-" + strconv.Itoa(int(p.Index)) }

// Compare orders partitions by topic, and then by index.
func (p Partition) Compare(other Partition) int {
	return cmp.Or(cmp.Compare(p.Topic, other.Topic), cmp.Compare(p.Index, other.Index))
}

// Valid reports whether Kafka allows the name, which is then safe in a path and in a checkpoint.
func (p Partition) Valid() bool { return p.Index >= 0 && CheckTopic(p.Topic) == nil }

// PartitionID names a partition by its topic's id, and so never stands for one of a later topic with the same name.
type PartitionID struct {
	Topic TopicID `json:"topicId"`
	Index int32   `json:"partition"`
}

func (p PartitionID) String() string { return p.Topic.String() + ":" + strconv.Itoa(int(p.Index)) }

// Compare orders by topic id, then by index.
func (p PartitionID) Compare(other PartitionID) int {
	return cmp.Or(bytes.Compare(p.Topic[:], other.Topic[:]), cmp.Compare(p.Index, other.Index))
}
