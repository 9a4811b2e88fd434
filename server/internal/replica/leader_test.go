package replica

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/millrace-broker/millrace/engine"
	"github.com/millrace-broker/millrace/segment/batch"
)

// outwait lets the leader find that its silent followers lag.
func outwait() { time.Sleep(maxLag * 3 / 2) }

func TestAWriteIsAcknowledgedWhenEveryMemberHasIt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		a, b, c := newNode(t, 1), newNode(t, 2), newNode(t, 3)
		tell(role(0, 1, 2, 3), a, b, c)
		writes := a.write("x")
		b.pull(a, 2)
		c.pull(a, 1) // it has the record, but has not said so
		wantEqual(t, "complete", Complete(writes), false)
		c.pull(a, 1)
		must(t, a.outcome(writes))
		wantEqual(t, "the follower's high watermark", c.highWatermark(), 1)
	})
}

func TestALeaderLeftAloneAcknowledgesNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		a, b := newNode(t, 1, "min.insync.replicas=2"), newNode(t, 2)
		tell(role(0, 1, 2), a, b)
		replicated := a.write("on both")
		b.pull(a, 2)
		parked := a.write("on the leader alone")
		outwait()
		a.wantProposal(1).answer(nil)

		wantError(t, a.outcome(replicated), kerr.NotEnoughReplicasAfterAppend)
		wantError(t, a.outcome(parked), kerr.RequestTimedOut)
		wantError(t, a.outcome(a.write("refused")), kerr.NotEnoughReplicas)
		wantEqual(t, "high watermark", a.highWatermark(), 1)
		a.wantValues("on both", "on the leader alone")
	})
}

func TestAParkedWriteFailsWithTheLeadershipAndNotWithTheEpoch(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		a, b := newNode(t, 1), newNode(t, 2)
		tell(role(0, 1, 2, 3), a, b)
		kept := a.write("kept")
		tell(role(1, 1, 2), a, b)
		b.pull(a, 2)
		must(t, a.outcome(kept))

		// By the time anyone looks, it leads again and another record is committed at that offset.
		lost := a.write("lost")
		tell(role(2, 2, 1), a, b)
		b.write("in its place")
		a.pull(b, 3)
		tell(role(3, 1), a)
		wantError(t, a.outcome(lost), kerr.NotLeaderForPartition)
		a.wantValues("kept", "in its place")
	})
}

func TestAFollowerBelowTheEpochsStartDoesNotJoin(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		a, c := newNode(t, 1), newNode(t, 3)
		tell(role(0, 1, 2), a)
		a.write("perhaps committed")
		tell(role(1, 1, 2), a, c)
		c.pull(a, 1) // at offset 0, which is the high watermark
		a.wantSilence(a.toController)

		a.hearOf(1, 2)
		c.pull(a, 1) // caught up, but not known to be live
		a.wantSilence(a.toController)

		a.hearOf(1, 2, 3)
		c.pull(a, 1)
		a.wantProposal(1, 2, 3)
	})
}

func TestTheHighWatermarkWaitsOutAnUnconfirmedChange(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		a, b := newNode(t, 1), newNode(t, 2)
		tell(role(0, 1), a, b)
		b.pull(a, 1)
		writes := a.write("x")
		// The controller may have stored the proposal in each of these cases.
		a.wantProposal(1, 2).call.reply(nil)
		a.wantProposal(1, 2).answer(kerr.NotController)
		join := a.wantProposal(1, 2)
		time.Sleep(maxLag)
		wantEqual(t, "complete while the follower may have joined", Complete(writes), false)
		join.answer(nil)

		outwait()
		shrink := a.wantProposal(1)
		wantEqual(t, "partition epoch", shrink.PartitionEpoch, 1)
		wantEqual(t, "complete while the follower may not have left", Complete(writes), false)
		shrink.answer(nil)
		must(t, a.outcome(writes))
	})
}

func TestAWaitForTheHighWatermarkOutlastsAFollowerThatNeverJoins(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		a, b := newNode(t, 1), newNode(t, 2)
		tell(role(0, 1), a, b)
		a.hearOf(1) // so that no proposal comes to move the high watermark
		b.pull(a, 1)
		a.write("x")
		wantEqual(t, "high watermark while the follower keeps up", a.highWatermark(), 0)
		deadline := time.Now().Add(maxLag)
		must(t, a.partition().AwaitHighWatermark(t.Context(), 0, 1, deadline))
		wantError(t, a.partition().AwaitHighWatermark(t.Context(), 0, 2, deadline), kerr.RequestTimedOut)
		tell(role(1, 1), a)
		wantError(t, a.partition().AwaitHighWatermark(t.Context(), 0, 1, deadline), kerr.FencedLeaderEpoch)
	})
}

func TestADeposedLeaderCannotShrinkItsWayToAnAcknowledgement(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		a := newNode(t, 1)
		tell(role(0, 1, 2), a)
		writes := a.write("x")
		outwait()
		a.wantProposal(1).answer(kerr.FencedLeaderEpoch)
		outwait()
		a.wantSilence(a.toController)
		wantError(t, a.outcome(writes), kerr.RequestTimedOut)
	})
}

func TestAnAnswerForAnEarlierEpochIsIgnored(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		a := newNode(t, 1)
		tell(role(0, 1, 2), a)
		writes := a.write("x")
		outwait()
		shrink := a.wantProposal(1)
		tell(role(1, 1, 2), a)
		shrink.answer(nil)
		wantError(t, a.outcome(writes), kerr.RequestTimedOut)
	})
}

func TestADelayedJoinCannotAdmitAFollowerThatHasRestarted(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		a, b := newNode(t, 1), newNode(t, 2)
		tell(role(0, 1), a, b)
		b.pull(a, 1)
		join := a.wantProposal(1, 2)
		wantEqual(t, "the broker epoch for the controller to check", join.NewEpochISR[1].BrokerEpoch, b.brokerEpoch())
		writes := a.write("x")
		join.answer(kerr.IneligibleReplica)
		must(t, a.outcome(writes))

		late := Read{Follower: 2, FollowerEpoch: b.brokerEpoch() - 1, Arrived: true}
		late.Offset, late.LastFetchedEpoch = 1, noEpoch
		wantError(t, a.partition().Read(&late, &Fetched{}), kerr.NotLeaderForPartition)
		a.wantSilence(a.toController)
	})
}

func TestAnUncleanLeaderReportsRecoveryBeforeAnyoneJoins(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		a, b := newNode(t, 1), newNode(t, 2)
		unclean := role(4, 1)
		unclean.LeaderRecoveryState = 1
		tell(unclean, a, b)
		b.pull(a, 1)
		recovered := a.wantProposal(1)
		wantEqual(t, "recovery state", recovered.LeaderRecoveryState, 0)
		recovered.answer(nil)
		b.pull(a, 1)
		a.wantProposal(1, 2)
	})
}

func TestTheLatestOffsetDoesNotGoBackAfterAnElection(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		a, b := newNode(t, 1), newNode(t, 2)
		latest := func(n *node) (int64, error) {
			found, err := n.partition().Offset(OffsetQuery{TimestampMs: Latest, LeaderEpoch: noEpoch, LeaderOnly: true})
			return found.Offset, err
		}
		tell(role(0, 1, 2), a, b)
		a.write("x")
		b.pull(a, 1)
		tell(role(1, 2, 1), a, b) // for all that b knows, a has answered 1
		_, err := latest(b)
		wantError(t, err, kerr.OffsetNotAvailable)

		a.pull(b, 1)
		offset, err := latest(b)
		must(t, err)
		wantEqual(t, "latest offset", offset, 1)
	})
}

func TestDeletionWaitsForLiveReplicasOnly(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		a, b := newNode(t, 1), newNode(t, 2)
		await := func() error {
			_, err := a.partition().AwaitDeletion(t.Context(), 1, time.Now().Add(time.Second))
			return err
		}
		tell(role(0, 1, 2), a, b)
		a.write("x", "y")
		b.pull(a, 2)
		_, err := a.partition().DeleteRecords(1)
		must(t, err)
		b.pull(a, 2)
		b.wantValues("y")
		wantError(t, await(), kerr.RequestTimedOut)
		a.hearOf(1, 2)
		must(t, await())
	})
}

func TestReplicatedAppendsAndReadsDoNotAllocate(t *testing.T) {
	a := &node{t: t, id: 1, dirs: []string{t.TempDir()}, settings: []string{"min.insync.replicas=2"}}
	a.start()
	defer a.stop()
	must(t, a.TakeRoles([]Role{role(0, 1, 2)}, leaders))
	var (
		appender Appender
		fetched  Fetched
		writes   [1]Write
	)
	p, records := a.partition(), batchOf(batch.Builder{}, "x")
	read := Read{Follower: 2, Arrived: true, Isolation: engine.ReadToEnd}
	read.MaxBytes = 1 << 20
	allocations := testing.AllocsPerRun(200, func() {
		records.SetBaseOffset(0)
		writes[0] = Write{Partition: p, Records: records}
		appender.Append(writes[:], AppendOptions{AllAcks: true})
		awaitDisk(p)
		for _, offset := range [...]int64{writes[0].Result.FirstOffset, writes[0].Result.LastOffset + 1} {
			read.Offset = offset
			must(t, p.Read(&read, &fetched))
			fetched.Range.Release()
		}
		if !Complete(writes[:]) || writes[0].Err != nil {
			t.Fatalf("the write is not acknowledged: %v", writes[0].Err)
		}
	})
	wantEqual(t, "allocations", allocations, 0)
}
