package txn

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/millrace-broker/millrace/internal/kafka"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/millrace-broker/millrace/internal/coordrecord"
	"github.com/millrace-broker/millrace/internal/sched"
	"github.com/millrace-broker/millrace/internal/store/znode"
	"github.com/millrace-broker/millrace/segment/batch"
	"github.com/millrace-broker/millrace/server/internal/coordinator/txn/ledger"
	"github.com/millrace-broker/millrace/server/internal/errcode"
	"github.com/millrace-broker/millrace/server/internal/metadata"
)

const (
	writeTxnMarkersVersion = 1
	// firstMarkersWithTxnVersion can say that a marker is of transaction version 2, and so has raised the epoch.
	firstMarkersWithTxnVersion, transactionVersion2 = 2, 2
	// The pause between attempts to finish a transaction doubles from the first to the last.
	firstRetry = 5 * time.Millisecond
	lastRetry  = 500 * time.Millisecond
	// stuckAfter is when an unfinished transaction becomes worth a warning.
	stuckAfter = 30 * time.Second
)

// finishIfPrepared sees a decided transaction through to its end, or to the end of the epoch.
func (s *shard) finishIfPrepared(id string, t *ledger.Txn) {
	if t == nil || !t.Prepared() {
		return
	}
	s.finishing.Go(func() {
		began := time.Now()
		for pause := firstRetry; ; pause = min(2*pause, lastRetry) {
			err := s.writeMarkers(id)
			if err == nil {
				err = s.complete(id)
			}
			if err == nil || sched.Sleep(s.ctx, pause) != nil {
				return
			}
			if time.Since(began) > stuckAfter {
				s.c.peerLog.Warn("a decided transaction cannot be finished yet", "id", errcode.Clip(id), "error", err)
			}
		}
	})
}

func (s *shard) complete(id string) error {
	s.mu.Lock()
	stored := s.storeLocked(s.ledger.Complete(id, time.Now().UnixMilli()))
	s.mu.Unlock()
	return <-stored
}

// writeMarkers makes one attempt at every marker that is still due, and returns why one is left, if any is.
func (s *shard) writeMarkers(id string) (failure error) {
	s.mu.Lock()
	t := s.ledger.Get(id)
	s.mu.Unlock()

	byLeader, unknown := s.c.route(t.Partitions)
	marker := batch.Marker{Commit: t.State == coordrecord.PrepareCommit, CoordinatorEpoch: s.log.Epoch()}
	var calls []*call
	for leader, partitions := range byLeader {
		if leader == metadata.NoBroker {
			failure = fmt.Errorf("%s has no leader", partitions[0])
			continue
		}
		e := &call{ctx: s.ctx, id: id, producer: t.Producer, marker: marker, v2: t.V2, partitions: partitions}
		s.c.markers.send(leader, e)
		calls = append(calls, e)
	}
	done, err := s.c.deleted(s.ctx, unknown)
	failure = errors.Join(failure, err)
	for _, e := range calls {
		select {
		case <-e.done:
		case <-s.ctx.Done():
			return s.ctx.Err()
		}
		for i, p := range e.partitions {
			if s.needsNoRetry(id, p, e.outcomes[i]) {
				done = append(done, p)
			} else {
				failure = fmt.Errorf("marker for %s: %w", p, e.outcomes[i])
			}
		}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.ledger.Marked(id, ledger.NewPartitions(done))
	return failure
}

// needsNoRetry judges the answer to a marker. TRANSACTION_COORDINATOR_FENCED is
// retried like any other error: the epoch is about to end, which stops that.
func (s *shard) needsNoRetry(id string, p kafka.Partition, outcome error) bool {
	if errors.Is(outcome, kerr.InvalidProducerEpoch) {
		s.c.peerLog.Warn("a partition has seen a later epoch of the producer, and takes no marker", "id", errcode.Clip(id), "partition", p)
		return true
	}
	// A log in a format without transactions cannot hold records of this one.
	return outcome == nil || errors.Is(outcome, kerr.UnsupportedForMessageFormat)
}

func (c *Coordinator) route(partitions ledger.Partitions) (byLeader map[int32]ledger.Partitions, unknown ledger.Partitions) {
	byLeader = map[int32]ledger.Partitions{}
	for _, p := range partitions {
		if state := c.opts.Metadata.Partition(p); state != nil {
			byLeader[state.Leader] = append(byLeader[state.Leader], p)
		} else {
			unknown = append(unknown, p)
		}
	}
	return byLeader, unknown
}

// deleted returns which of the partitions that the cache lacks are gone for good,
// and an error if not all are. A broker that has just started can be made
// coordinator before it has heard of every topic.
func (c *Coordinator) deleted(ctx context.Context, unknown ledger.Partitions) (gone []kafka.Partition, err error) {
	if len(unknown) == 0 {
		return nil, nil
	}
	doomed, err := znode.MarkedForDeletion(ctx, c.opts.Store)
	if err != nil {
		return nil, err
	}
	var failure error
	for _, t := range unknown.ByTopic() {
		var stored znode.Topic
		if _, isDoomed := slices.BinarySearch(doomed, t.Topic); !isDoomed {
			if stored, err = znode.ReadTopic(ctx, c.opts.Store, t.Topic); err != nil && !errors.Is(err, znode.ErrNoTopic) {
				return gone, err
			}
		}
		for _, index := range t.Partitions {
			if _, exists := stored.Partitions[index]; exists {
				failure = fmt.Errorf("the controller has not announced %s-%d", t.Topic, index)
			} else {
				gone = append(gone, kafka.Partition{Topic: t.Topic, Index: index})
			}
		}
	}
	return gone, failure
}

func (o Options) sendMarkers(ctx context.Context, leader kmsg.Requestor, calls []*call) error {
	req := kmsg.NewPtrWriteTxnMarkersRequest()
	req.Version = writeTxnMarkersVersion
	byProducer := make(map[int64]*call, len(calls))
	for _, e := range calls {
		marker := kmsg.WriteTxnMarkersRequestMarker{
			ProducerID: e.producer.ID, ProducerEpoch: e.producer.Epoch,
			Committed: e.marker.Commit, CoordinatorEpoch: e.marker.CoordinatorEpoch,
		}
		if e.v2 && o.Features().Has(kafka.TransactionsV2) {
			req.Version, marker.TransactionVersion = firstMarkersWithTxnVersion, transactionVersion2
		}
		for _, t := range e.partitions.ByTopic() {
			marker.Topics = append(marker.Topics, kmsg.WriteTxnMarkersRequestMarkerTopic{Topic: t.Topic, Partitions: t.Partitions})
		}
		req.Markers = append(req.Markers, marker)
		byProducer[e.producer.ID] = e
	}
	resp, err := req.RequestWith(ctx, leader)
	if err != nil {
		return err
	}
	for _, marker := range resp.Markers {
		for _, t := range marker.Topics {
			for _, p := range t.Partitions {
				byProducer[marker.ProducerID].answer(t.Topic, p.Partition, p.ErrorCode)
			}
		}
	}
	return nil
}
