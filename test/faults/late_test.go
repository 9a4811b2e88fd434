//go:build integration && linux

package faults

import (
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/millrace-broker/millrace/test/internal/harness"
	"github.com/millrace-broker/millrace/test/internal/history"
)

func (c *cluster) clientLinks() (links []*harness.Proxy) {
	for _, n := range c.nodes {
		links = append(links, n.fromClients)
	}
	return links
}

func delayEndTxn(s *script, _ *node) { s.delayEnding(s.clientLinks(), kmsg.EndTxn) }

// delayEnding has a request that ends a transaction arrive during the next, which ends the other way.
func (s *script) delayEnding(links []*harness.Proxy, key kmsg.Key) {
	s.createSpread()
	w := s.newTransactor("writer")
	for _, commit := range []kgo.TransactionEndTry{kgo.TryCommit, kgo.TryAbort} {
		w.begin(s.ownPartitions()...)
		late := harness.DelayRequest(s.t, links, key, s.topic)
		w.end(commit)
		w.begin(s.ownPartitions()...)
		late.Deliver()
		if !w.end(!commit) {
			return
		}
		s.recordTopic() // which waits for the markers, so that they are not the next to be held
	}
}

// createSpread gives each broker a partition to lead, so that some are not with their coordinator.
func (s *script) createSpread() {
	harness.Eventually(s.t, s.topic+" to be created", func() error {
		return ignore(s.createTopic(s.topic), kerr.TopicAlreadyExists)
	})
}

// delayTxnOffsetCommit has an aborted transaction's offset arrive after that of the next, which commits. The first time,
// the coordinator has never heard of the producer on the connection that is held, and the second time it has.
func delayTxnOffsetCommit(s *script, _ *node) {
	s.createSpread()
	w, p := s.newTransactor("writer"), s.partition(0)
	for _, offset := range []int64{2, 4} {
		w.begin(p)
		late := harness.DelayRequest(s.t, s.clientLinks(), kmsg.TxnOffsetCommit, s.topic)
		w.sendOffset(p, offset-1)
		w.end(kgo.TryAbort)
		w.begin(p)
		w.sendOffset(p, offset)
		late.Deliver()
		w.end(kgo.TryCommit)
		s.load.recordCommit(history.Commit{Partition: p, Offset: offset, Acknowledged: true})
		s.fetchOffset(w.name, p)
	}
}

// sendOffset adds an offset to the open transaction, for the group that has the writer's name.
func (w *writer) sendOffset(p history.Partition, offset int64) {
	ctx := w.t.Context()
	id, epoch, err := w.client.ProducerID(ctx)
	harness.Check(w.t, err)

	add := kmsg.NewPtrAddOffsetsToTxnRequest()
	add.TransactionalID, add.Group, add.ProducerID, add.ProducerEpoch = w.name, w.name, id, epoch
	harness.Eventually(w.t, "the group to join the transaction", func() error {
		response, err := add.RequestWith(ctx, w.client)
		if err != nil {
			return err
		}
		return kerr.ErrorForCode(response.ErrorCode)
	})

	commit := kmsg.NewPtrTxnOffsetCommitRequest()
	commit.TransactionalID, commit.Group, commit.ProducerID, commit.ProducerEpoch = w.name, w.name, id, epoch
	commit.Topics = []kmsg.TxnOffsetCommitRequestTopic{{
		Topic:      p.Topic,
		Partitions: []kmsg.TxnOffsetCommitRequestTopicPartition{{Partition: p.Index, Offset: offset, LeaderEpoch: -1}},
	}}
	harness.Eventually(w.t, "the offset to be taken", func() error {
		response, err := commit.RequestWith(ctx, w.client)
		if err != nil {
			return err
		}
		return kerr.ErrorForCode(response.Topics[0].Partitions[0].ErrorCode)
	})
}

func delayMarkers(s *script, _ *node) {
	var links []*harness.Proxy
	for _, n := range s.nodes {
		links = append(links, n.fromPeers...)
	}
	s.delayEnding(links, kmsg.WriteTxnMarkers)
}
