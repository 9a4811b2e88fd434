package node

import (
	"fmt"
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/millrace-broker/millrace/internal/kafka"
)

func TestTheNextCoordinatorKnowsEveryPartitionOfAnOpenTransaction(t *testing.T) {
	_, p := startTxnCluster(t, 3)
	for partition := range int32(3) {
		p.write(partition, "whole")
	}
	p.coordinator().crash()
	wantEqual(t, "partitions", p.describe().Topics[0].Partitions, []int32{0, 1, 2})
	p.commit()
	for partition := range int32(3) {
		p.wantCommitted(partition, "whole")
	}
}

func TestTheNextCoordinatorFinishesAPreparedTransaction(t *testing.T) {
	_, p := startTxnCluster(t, 1)
	for partition := range int32(3) {
		p.write(partition, "whole")
	}
	coordinator := p.coordinator()
	unreachable, leader := p.partitionApart()
	leader.crash()
	// The coordinator reloads for the lost follower, and may refuse a commit that it has already written.
	eventually(t, "the decision", func() bool { return p.tryEnd(4, true) == 0 || p.describe().State == "PrepareCommit" })
	eventually(t, "all markers but one", func() bool { return slices.Equal(p.describe().Topics[0].Partitions, []int32{unreachable}) })
	coordinator.crash()
	wantEqual(t, "state", p.describe().State, "PrepareCommit")
	leader.start()
	coordinator.start()
	p.awaitState("CompleteCommit")
	for partition := range int32(3) {
		p.wantCommitted(partition, "whole")
	}
}

func TestADecisionThatCannotBeReplicatedIsNotTaken(t *testing.T) {
	_, p := startTxnCluster(t, 1, "transaction.state.log.min.isr=3")
	partition, leader := p.partitionApart()
	p.write(partition, "undecided")
	leader.crash()
	coordinator := p.coordinator()
	eventually(t, "the in-sync set to shrink", func() bool {
		return len(coordinator.cluster.Partition(kafka.Partition{Topic: "__transaction_state", Index: 0}).ISR) == 2
	})
	eventually(t, "a refusal", func() bool { return p.tryEnd(4, true) == kerr.CoordinatorNotAvailable.Code })
	leader.start()
	eventually(t, "the abort", func() bool { return p.tryEnd(4, false) == 0 })
	p.wantCommitted(partition)
}

func TestANewEpochWaitsForTheAbortMarkersOfTheOld(t *testing.T) {
	brokers, old := startTxnCluster(t, 1)
	partition, leader := old.partitionApart()
	old.write(partition, "abandoned")
	leader.crash()

	successor := newTxnProducer(brokers, old.name)
	eventually(t, "the abort to be decided", func() bool {
		if successor.init(5) == 0 {
			t.Fatal("an epoch was granted while a marker was due")
		}
		return successor.describe().State == "PrepareAbort"
	})
	leader.start()
	successor.start()
	successor.write(partition, "kept")
	wantCode(t, old.trySend(11, partition, "fenced"), kerr.InvalidProducerEpoch)
	successor.commit()
	successor.wantCommitted(partition, "kept")
}

func TestAbortedRecordsNeverLeakWhileTheHighWatermarkMoves(t *testing.T) {
	const rounds = 100
	brokers, committer := startTxnCluster(t, 2)
	aborter := startTxnProducer(brokers, "aborter")
	client := brokers.client(kgo.FetchIsolationLevel(kgo.ReadCommitted()),
		kgo.ConsumePartitions(map[string]map[int32]kgo.Offset{txnTopic: {0: kgo.NewOffset().AtStart()}}))
	var got, want []string
	for round := range rounds {
		aborter.write(0, "aborted")
		committer.write(0, fmt.Sprint(round))
		committer.commit()
		aborter.write(0, "aborted")
		aborter.abort()
		want = append(want, fmt.Sprint(round))
		// Taking what has come sends the next fetch out, to race with the markers.
		for _, record := range client.PollFetches(nil).Records() { //nolint:staticcheck // nil means not to wait
			got = append(got, string(record.Value))
		}
	}
	for _, record := range consume(t, client, rounds-len(got)) {
		got = append(got, string(record.Value))
	}
	wantEqual(t, "records", got, want)
}
