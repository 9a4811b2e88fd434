package group

import (
	"cmp"
	"context"
	"errors"
	"math"
	"slices"
	"time"
	"unicode/utf8"

	"github.com/millrace-broker/millrace/internal/kafka"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/millrace-broker/millrace/engine"
	"github.com/millrace-broker/millrace/internal/coordrecord"
	"github.com/millrace-broker/millrace/segment/batch"
	"github.com/millrace-broker/millrace/server/internal/coordinator/group/classic"
	"github.com/millrace-broker/millrace/server/internal/coordinator/group/modern"
	"github.com/millrace-broker/millrace/server/internal/coordinator/statelog"
	"github.com/millrace-broker/millrace/server/internal/late"
	"github.com/millrace-broker/millrace/server/internal/replica"
)

// Offset is one partition's offset in a request or a response.
type Offset struct {
	Partition kafka.Partition
	coordrecord.Offset
	Err error
}

// Commit is an OffsetCommit or TxnOffsetCommit request.
type Commit struct {
	Conn       late.Conn
	ClientID   string
	Group      string
	Caller     classic.Caller
	Generation int32
	Offsets    []Offset
	// Outdated is set if the request is too old for a consumer group's errors, and OfKafka4 if Kafka 3.9 lacks its version.
	Outdated, OfKafka4 bool
	// Transaction is nil for a plain commit.
	Transaction *Transaction
}

// Transaction is the one that a commit is part of.
type Transaction struct {
	ProducerID int64
	Epoch      int16
	// Verify confirms with its coordinator that the transaction includes the partition. It is nil if that is turned off.
	Verify func(*replica.Partition) (engine.VerificationToken, error)
}

// Commit sets each offset's Err, and passes over those that have one. Those that are acceptable are stored together or not at all.
func (c *Coordinator) Commit(ctx context.Context, req Commit) {
	var err error
	if c.opts.Metadata.Blank() {
		err = kerr.NotCoordinator
	} else if accepted := c.screen(req.Offsets); len(accepted) > 0 {
		err = c.commit(ctx, &req, accepted)
	}
	if errors.Is(err, statelog.ErrTooLarge) {
		err = kerr.InvalidCommitOffsetSize
	}
	for i := range req.Offsets {
		req.Offsets[i].Err = cmp.Or(req.Offsets[i].Err, err)
	}
}

// screen marks the offsets that cannot be committed, and returns a copy of the rest.
func (c *Coordinator) screen(offsets []Offset) []Offset {
	accepted := make([]Offset, 0, len(offsets))
	nowMs := time.Now().UnixMilli()
	for i := range offsets {
		o := &offsets[i]
		switch topic := c.opts.Metadata.Topic(o.Partition.Topic); {
		case o.Err != nil:
		case o.TopicID.Known() && (topic == nil || topic.ID != o.TopicID):
			o.Err = kerr.UnknownTopicID
		case topic.Partition(o.Partition.Index) == nil:
			o.Err = kerr.UnknownTopicOrPartition
		case len(o.Metadata) > math.MaxInt16 || utf8.RuneCountInString(o.Metadata) > c.opts.MaxMetadataChars:
			o.Err = kerr.OffsetMetadataTooLarge
		default:
			o.TopicID, o.WrittenMs = topic.ID, nowMs
			accepted = append(accepted, *o)
		}
	}
	return accepted
}

func (c *Coordinator) partitionExists(p kafka.Partition) bool {
	return c.opts.Metadata.Partition(p) != nil
}

func (c *Coordinator) commit(ctx context.Context, req *Commit, offsets []Offset) error {
	s, id, err := c.shardFor(req.Group)
	if err != nil {
		return err
	}
	var entry statelog.Entry
	if entry.Records, err = c.encodeOffsets(id, offsets); err != nil {
		return err
	}
	txn := req.Transaction
	if txn != nil {
		// No marker could ever end the transaction of such a producer.
		if txn.ProducerID < 0 {
			return kerr.InvalidProducerIDMapping
		}
		if txn.Epoch < 0 {
			return kerr.InvalidProducerEpoch
		}
		// Nobody checks the sequence, but Kafka's cleaner fails on a negative one when it rewrites the batch.
		entry.Producer = &batch.Producer{ID: txn.ProducerID, Epoch: txn.Epoch, BaseSequence: 0}
		entry.RequireVerification = txn.Verify != nil
	}
	if entry.RequireVerification {
		if entry.Verified, err = txn.Verify(s.log.Partition()); err != nil {
			return statelog.ClientError(err)
		}
	}
	outcome := make(chan error, 1)
	err = s.update(id, func(g *group, now time.Time) error {
		if err := g.allowCommit(now, req, offsets); err != nil {
			return err
		}
		if err := c.connections.admitLocked(s.log, g, req, offsets); err != nil {
			return err
		}
		if slices.ContainsFunc(offsets, func(o Offset) bool { return g.offsets.Grows(o.Partition, o.Offset) }) {
			if err := c.checkStateRoom(id); err != nil {
				return err
			}
		}
		return s.commitLocked(g, entry, offsets, outcome)
	})
	if err != nil {
		return err
	}
	return c.awaitWrite(ctx, s, outcome)
}

func (g *group) allowCommit(now time.Time, req *Commit, offsets []Offset) error {
	transactional, stranger := req.Transaction != nil, req.Generation >= 0 && !g.exists()
	switch {
	case stranger && req.OfKafka4:
		return kerr.GroupIDNotFound
	case stranger && !transactional:
		return kerr.IllegalGeneration
	case g.kind() == Classic:
		return g.classic().AllowCommit(now, req.Caller, req.Generation, transactional)
	}
	return g.modern().AllowCommit(now, modern.Commit{
		Caller: req.Caller, Epoch: req.Generation, Transactional: transactional, Outdated: req.Outdated,
		Partitions: func(yield func(kafka.PartitionID) bool) {
			for _, o := range offsets {
				if !yield(kafka.PartitionID{Topic: o.TopicID, Index: o.Partition.Index}) {
					return
				}
			}
		},
	})
}

func (s *shard) commitLocked(g *group, entry statelog.Entry, offsets []Offset, outcome chan<- error) error {
	producer := entry.Producer
	err := s.appendLocked(g, entry, func(_ time.Time, first int64, err error) {
		for i, o := range offsets {
			switch {
			case err != nil:
			case producer != nil:
				s.stageLocked(g, producer.ID, o.Partition, o.Offset, first+int64(i))
			default:
				g.offsets.Commit(o.Partition, o.Offset, first+int64(i))
			}
			g.offsets.EndWrite(o.Partition)
		}
	}, func(err error) { outcome <- err })
	if err != nil {
		return err
	}
	for _, o := range offsets {
		g.offsets.BeginWrite(o.Partition)
	}
	return nil
}
