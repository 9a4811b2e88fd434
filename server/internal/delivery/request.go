package delivery

import (
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/millrace-broker/millrace/internal/kafka"
	"github.com/millrace-broker/millrace/server/internal/delivery/window"
	"github.com/millrace-broker/millrace/server/internal/errcode"
	"github.com/millrace-broker/millrace/server/internal/metadata"
	"github.com/millrace-broker/millrace/server/internal/replica"
)

// Request is a ShareFetch or a ShareAcknowledge. A session keeps its strings.
type Request struct {
	Group, Member string
	Epoch         int32
	Partitions    []Partition
	// Renews allows acknowledgements that renew locks.
	Renews bool
	// Fetch is nil in a ShareAcknowledge.
	Fetch *Fetch
}

// Partition is one that a request names.
type Partition struct {
	ID   kafka.PartitionID
	Acks []window.Ack
}

// Fetch is what a ShareFetch asks for.
type Fetch struct {
	Forgotten                       []kafka.PartitionID
	MaxWait                         time.Duration
	MaxBytes, MaxRecords, BatchSize int
	// Strict makes MaxRecords hold even within a batch.
	Strict bool
}

// Check refuses a request that makes no sense in any session.
func (r *Request) Check() error {
	switch {
	case r.Group == "" || r.Member == "":
		return errcode.New(kerr.InvalidRequest, "the group id or the member id is empty")
	case r.Fetch == nil:
		return nil
	case r.Epoch == OpeningEpoch && slices.ContainsFunc(r.Partitions, func(p Partition) bool { return len(p.Acks) > 0 }):
		return errcode.New(kerr.InvalidRequest, "a request that opens a session cannot acknowledge")
	case r.Renews && (r.Fetch.MaxWait != 0 || r.Fetch.MaxBytes != 0 || r.Fetch.MaxRecords != 0):
		return errcode.New(kerr.InvalidRequest, "a request that renews locks cannot ask for records")
	default:
		return nil
	}
}

// Response answers a request. Its records stay readable until Release.
type Response struct {
	// Answers are in the order of their ids.
	Answers    []*Answer
	RecordLock time.Duration
	// Waited is the time spent waiting for records or replicas.
	Waited time.Duration
	// CutShort means that there was no memory for a long poll.
	CutShort bool

	holder window.Member
}

// Recall takes the records out of a response that the member will not get. Their delivery does not count.
func (r *Response) Recall() {
	r.Release()
	for _, a := range r.Answers {
		if len(a.Acquired) > 0 {
			a.source.recall(r.holder, a.Acquired)
			a.Acquired, a.Records = nil, nil
		}
	}
}

// Release lets go of the records.
func (r *Response) Release() {
	for _, a := range r.Answers {
		for _, piece := range a.Records {
			piece.records.Release()
		}
	}
}

// Answer is the outcome for one partition.
type Answer struct {
	ID kafka.PartitionID
	// Topic is nil if it is unknown, or not for the caller to read.
	Topic *metadata.Topic
	// Err is that of the fetch, and AckErr that of the acknowledgements.
	Err, AckErr error
	Acquired    []window.Acquired
	Records     []Piece

	named   bool
	acks    []window.Ack
	save    *save
	refusal error      // of the topic
	source  *partition // whose line the ticket is in
	ticket  ticket
}

// Replica returns where the records of an answer that has some are from.
func (a *Answer) Replica() *replica.Partition { return a.source.replica }

// Bytes returns the size of the records.
func (a *Answer) Bytes() (bytes int) {
	for i := range a.Records {
		bytes += a.Records[i].Len()
	}
	return bytes
}
