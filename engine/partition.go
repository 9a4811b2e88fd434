package engine

import "github.com/millrace-broker/millrace/internal/logdir"

// Partition names a log.
type Partition struct {
	Topic string
	Index int32
}

// String returns the name of the partition's directory, such as "orders-3".
func (p Partition) String() string { return logdir.Partition(p).String() }

// Compare orders partitions by topic, and then by index.
func (p Partition) Compare(other Partition) int {
	return logdir.Compare(logdir.Partition(p), logdir.Partition(other))
}
