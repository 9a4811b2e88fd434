// Package history checks what clients saw of a cluster against what a Kafka
// cluster promises. It does no I/O: a test fills a [History] and calls [Check].
//
// Every record has a value of its own, so each sighting names the call that wrote it.
// Times are readings of one steady clock, which runs at the same rate as the brokers'.
package history

import (
	"fmt"
	"math"
	"strings"
	"time"
)

const never time.Duration = math.MaxInt64

// History is every call of a run with its outcome, and the cluster's state once faults had ended.
type History struct {
	Writes       []Write
	Transactions map[TransactionID]Outcome
	Reads        []Read
	// Commits are in the order made. Each partition has one committer, in one group.
	Commits []Commit
	// Members are those of one consumer group.
	Members []*Member
	Shares  ShareGroup

	Logs map[Partition]Log
	// Stall says what was still wrong when the test gave up waiting for recovery.
	Stall error
}

// Partition names a partition. Topics that were given the same name in turn count as different:
// they are called name/1, name/2 and so on.
type Partition struct {
	Topic string
	Index int32
}

func (p Partition) String() string { return fmt.Sprint(p.Topic, "-", p.Index) }

// TopicName returns the name by which the cluster knows the topic.
func (p Partition) TopicName() string {
	name, _, _ := strings.Cut(p.Topic, "/")
	return name
}

// Value is the nth record that a writer sent.
type Value struct {
	Writer string
	Number int
}

func (v Value) String() string { return fmt.Sprint(v.Writer, " ", v.Number) }

// Write is a record sent by an idempotent producer, with acks=all.
type Write struct {
	Partition Partition
	Key       string
	Value     Value
	Sent      time.Duration
	// Tombstone says that the record deletes its key. Value still names it.
	Tombstone bool
	// Transaction is zero outside one.
	Transaction TransactionID
	// Acknowledged is false if the call failed, and then the record may be in the log or not.
	Acknowledged bool
	Offset       int64
}

// TransactionID is the nth transaction of a writer.
type TransactionID Value

// Outcome is how a transaction ended, as far as its writer knows.
type Outcome int8

// A transaction is Unknown if a commit was asked for and not confirmed, and Aborted if none was asked for.
const (
	Unknown Outcome = iota
	Committed
	Aborted
)

// Record is a value at an offset.
type Record struct {
	Offset int64
	Value  Value
}

// Read is a record returned to a read_committed consumer.
type Read struct {
	Partition Partition
	Record
	// Previous is the offset that the consumer had last got from the partition, or -1.
	Previous int64
}

// Commit is an OffsetCommit of a higher offset than any before it, or an OffsetFetch that was answered.
// An offset sent in a transaction counts once that has committed.
type Commit struct {
	Partition    Partition
	Offset       int64
	Fetched      bool
	Acknowledged bool
}

// Log is a partition at the end of a run.
type Log struct {
	// Records is all that a read_committed consumer got, in order. Retention had removed those below Start.
	Records []Record
	Start   int64
	// Stable is the last stable offset, and End the high watermark, after every writer had ended its transactions.
	Stable, End int64
	// Trimmed and Compacted say that retention or compaction were allowed to remove records.
	Trimmed, Compacted bool
	// Replicas has the batches on each broker's disk, in order.
	Replicas map[int32][]Batch
}

// Batch identifies a stored batch.
type Batch struct {
	LastOffset  int64
	LeaderEpoch int32
	CRC         uint32
}
