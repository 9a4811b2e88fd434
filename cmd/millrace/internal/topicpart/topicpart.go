// Package topicpart names partitions, in the same way in every command's text and JSON.
package topicpart

import (
	"cmp"
	"fmt"
)

// ID names a partition.
type ID struct {
	Topic string `json:"topic"`
	Index int32  `json:"partition"`
}

func (id ID) String() string { return fmt.Sprint(id.Topic, "-", id.Index) }

// Compare orders partitions by topic and index.
func Compare(a, b ID) int {
	return cmp.Or(cmp.Compare(a.Topic, b.Topic), cmp.Compare(a.Index, b.Index))
}
