package replica

import (
	"testing"
	"testing/synctest"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/millrace-broker/millrace/segment/batch"
)

func TestARestartedFollowerKeepsRecordsAboveItsHighWatermark(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		a, b := newNode(t, 1), newNode(t, 2)
		tell(role(0, 1, 2), a, b)
		a.write("x")
		b.pull(a, 1)
		b.restart()
		tell(role(0, 1, 2), b)
		wantEqual(t, "high watermark", b.highWatermark(), 0)
		tell(role(1, 2), b)
		b.wantValues("x")
	})
}

func TestLogsAgreeAfterLeadershipFlipsQuickly(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		a, b := newNode(t, 1), newNode(t, 2)
		tell(role(0, 1, 2), a, b)
		a.write("shared")
		b.pull(a, 1)
		a.write("a0")
		// Each leads twice, and the other sees none of it.
		tell(role(1, 2, 1), a, b)
		b.write("b1", "b1")
		tell(role(2, 1, 2), a, b)
		a.write("a2", "a2", "a2")
		tell(role(3, 2, 1), a, b)
		b.write("b3")
		tell(role(4, 1, 2), a, b)

		wantEqual(t, "first answer", b.pull(a, 1).DivergingEpoch.Epoch, 2)
		wantEqual(t, "second answer", b.pull(a, 1).DivergingEpoch.Epoch, 0)
		b.pull(a, 1)
		b.wantValues("shared", "a0", "a2", "a2", "a2")
	})
}

func TestAnEpochWithoutWritesIsForgotten(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		a, b := newNode(t, 1), newNode(t, 2)
		tell(role(0, 1, 2), a, b)
		a.write("x")
		b.pull(a, 1)
		a.write("y")
		tell(role(1, 2, 1), a, b)
		tell(role(2, 1, 2), a, b)
		b.pull(a, 2)
		b.wantValues("x", "y")
	})
}

func TestAFetcherOfAnotherEpochGetsNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		a, b := newNode(t, 1), newNode(t, 2)
		tell(role(0, 1, 2), b)
		tell(role(1, 1, 2), a)
		a.write("x")
		wantEqual(t, "behind", b.pull(a, 1).ErrorCode, kerr.FencedLeaderEpoch.Code)
		tell(role(2, 1, 2), b)
		wantEqual(t, "ahead", b.pull(a, 1).ErrorCode, kerr.UnknownLeaderEpoch.Code)
		b.wantValues()
		tell(role(2, 1, 2), a)
		b.pull(a, 1)
		b.wantValues("x")
	})
}

func TestADivergedFetchAdvancesNeitherSide(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		a, b := newNode(t, 1), newNode(t, 2)
		tell(role(0, 1, 2), a, b)
		a.write("old", "old")
		tell(role(1, 2, 1), a, b)
		writes := b.write("new", "new")
		a.pull(b, 1) // from offset 2, which is the leader's end
		wantEqual(t, "complete", Complete(writes), false)
		a.wantValues()

		a.pull(b, 1)
		_, c := a.nextFetch()
		diverged := answerWith(2)
		diverged.DivergingEpoch.Epoch, diverged.DivergingEpoch.EndOffset = 1, 1
		c.reply(fetchResponse(0, diverged))
		a.wantValues("new")
		wantEqual(t, "the follower's high watermark", a.highWatermark(), 0)
	})
}

func TestBytesRewrittenDuringSendfileAreRefused(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := newNode(t, 2)
		tell(role(3, 1, 2), b)
		sent := batchOf(batch.Builder{LeaderEpoch: 3}, "sent")
		rewritten := batchOf(batch.Builder{BaseOffset: 1, LeaderEpoch: 4}, "rewritten")
		torn := batchOf(batch.Builder{BaseOffset: 1, LeaderEpoch: 3}, "torn")
		torn[len(torn)-2] ^= 1
		for _, answer := range []kmsg.FetchResponseTopicPartition{answerWith(0, sent, rewritten), answerWith(0, rewritten), answerWith(0, torn)} {
			_, c := b.nextFetch()
			c.reply(fetchResponse(0, answer))
			b.wantValues("sent")
		}
	})
}

func TestAnAnswerThatOutlivesItsRoleIsDropped(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := newNode(t, 2)
		other := role(0, 1, 2) // keeps the fetcher alive
		other.Partition = 1
		tell(other, b)
		tell(role(0, 1, 2), b)
		_, c := b.nextFetch()
		tell(role(1, 2), b)
		c.reply(fetchResponse(0, answerWith(1, batchOf(batch.Builder{}, "late"))))
		b.wantValues()
	})
}

// answerOffsets serves the two ListOffsets requests of a follower that is out of range.
func (n *node) answerOffsets(start, end int64) {
	n.t.Helper()
	for range 2 {
		req, c := next[*kmsg.ListOffsetsRequest](n.t, n.toLeader)
		offset := map[int64]int64{Earliest: start, Latest: end}[req.Topics[0].Partitions[0].Timestamp]
		c.reply(&kmsg.ListOffsetsResponse{Topics: []kmsg.ListOffsetsResponseTopic{
			{Topic: t0.Topic, Partitions: []kmsg.ListOffsetsResponseTopicPartition{{Offset: offset}}},
		}})
	}
}

func TestAFollowerLeftBehindStartsAgainAtTheLeadersStart(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		a, b := newNode(t, 1), newNode(t, 2)
		tell(role(0, 1, 2), a, b)
		a.write("0")
		b.pull(a, 1)
		tell(role(1, 1), a, b)
		a.write("1", "2")
		_, err := a.partition().DeleteRecords(2)
		must(t, err)
		wantEqual(t, "answer", b.pull(a, 1).ErrorCode, kerr.OffsetOutOfRange.Code)
		b.answerOffsets(2, 3)
		b.pull(a, 1)
		b.wantValues("2")
	})
}

func TestAFollowerBeyondTheLeadersEndIsCutBack(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := newNode(t, 2)
		tell(role(0, 2), b)
		b.write("0", "1")
		tell(role(1, 1), b)
		_, c := b.nextFetch()
		c.reply(fetchResponse(0, kmsg.FetchResponseTopicPartition{ErrorCode: kerr.OffsetOutOfRange.Code}))
		b.answerOffsets(0, 1)
		b.wantValues("0")
	})
}

// This is a limit, and the manual says so: without fsync the last member's word is final.
func TestFollowersOfALeaderThatLostItsTailLoseItToo(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		a, b := newNode(t, 1), newNode(t, 2)
		tell(role(0, 1, 2), a, b)
		a.write("on disk", "in the page cache")
		b.pull(a, 2)
		must(t, a.stored().Replica().Truncate(1))
		a.restart()
		tell(role(1, 1), a, b)
		b.pull(a, 1)
		b.wantValues("on disk")
	})
}
