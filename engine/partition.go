package engine

import "github.com/millrace-broker/millrace/internal/kafka"

// Partition names a log by its Topic and Index.
type Partition = kafka.Partition

// TopicID is the 16 bytes that tell a topic from an earlier one of the same name. It is zero if not known.
type TopicID = kafka.TopicID
