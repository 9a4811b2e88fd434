package replica

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/millrace-broker/millrace/internal/wire"
)

// confirmWithEligible is the answer of a controller that keeps a replica outside the set eligible.
func (p proposal) confirmWithEligible() {
	verdict := kmsg.AlterPartitionResponseTopicPartition{LeaderEpoch: p.LeaderEpoch, ISR: p.NewISR, PartitionEpoch: p.PartitionEpoch + 1}
	wire.MarkEligible(&verdict.UnknownTags)
	p.call.reply(&kmsg.AlterPartitionResponse{Topics: []kmsg.AlterPartitionResponseTopic{{
		TopidID: topicID, Partitions: []kmsg.AlterPartitionResponseTopicPartition{verdict},
	}}})
}

// The leader goes by min.insync.replicas=1, and the controller by 2.
func TestALeaderCommitsNothingWhileOthersAreEligible(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		a := newNode(t, 1)
		tell(role(0, 1, 2), a)
		a.write("only on the leader")
		time.Sleep(maxLag + time.Second)
		must(t, a.opts.Scheduler.RunNow("isr-expiration"))
		a.wantProposal(1).confirmWithEligible()
		wantEqual(t, "high watermark after the set has shrunk", a.highWatermark(), 0)

		held := role(1, 1)
		wire.MarkEligible(&held.UnknownTags)
		tell(held, a)
		wantEqual(t, "high watermark in a new epoch", a.highWatermark(), 0)

		// Kafka's controller has taken over, which knows no eligible replicas and sends no new epoch.
		must(t, a.opts.Scheduler.RunNow("isr-expiration"))
		a.wantProposal(1).answer(nil)
		wantEqual(t, "high watermark once nobody is eligible", a.highWatermark(), 1)
	})
}
