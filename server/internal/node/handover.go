package node

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/millrace-broker/millrace/internal/config"
	"github.com/millrace-broker/millrace/internal/kafka"
)

const controlledShutdownVersion = 3

// stillLed is a partition whose leadership the controller could not move.
type stillLed = kmsg.ControlledShutdownResponsePartitionsRemaining

// handOver asks the controller to move this broker's leaderships to others. If
// that fails the broker stops all the same, and the controller notices then.
func (b *Broker) handOver() {
	b.replicas.Leave()
	link := b.peers.Controller(b.settings.InterBrokerListener())
	defer link.Close()
	ctx, cancel := b.whileQuorumWorks()
	defer cancel()
	attempts := config.ControlledShutdownMaxRetries.Of(b.settings)
	for attempt := 1; attempt <= attempts && ctx.Err() == nil; attempt++ {
		controller := b.cluster.Controller()
		remaining, err := b.askToLeave(ctx, link)
		if err == nil && !slices.ContainsFunc(remaining, b.mayFindSuccessor) {
			return
		}
		if ctx.Err() != nil {
			err = errors.New("the quorum has no majority")
		} else if err == nil {
			err = fmt.Errorf("%d partitions have no other replica in sync to lead them", len(remaining))
		}
		b.log.Warn("the controlled shutdown did not finish", "attempt", attempt, "of", attempts, "error", err)
		if attempt < attempts {
			backoff, cancel := context.WithTimeout(ctx, config.ControlledShutdownRetryBackoff.Of(b.settings))
			_ = b.cluster.Await(backoff, func() bool { // either is worth asking again at once
				return b.cluster.Controller() != controller || (len(remaining) > 0 && !slices.ContainsFunc(remaining, b.mayFindSuccessor))
			})
			cancel()
		}
	}
}

// mayFindSuccessor reports whether waiting can help a partition: this broker still
// leads it, and another replica is online and so may catch up.
func (b *Broker) mayFindSuccessor(led stillLed) bool {
	p := b.cluster.Partition(kafka.Partition{Topic: led.Topic, Index: led.Partition})
	return p != nil && p.Leader == b.id && slices.ContainsFunc(p.Replicas, func(id int32) bool {
		return id != b.id && b.cluster.Broker(id) != nil && !slices.Contains(p.Offline, id)
	})
}

func (b *Broker) askToLeave(ctx context.Context, controller kmsg.Requestor) ([]stillLed, error) {
	ctx, cancel := context.WithTimeout(ctx, config.ControllerSocketTimeout.Of(b.settings))
	defer cancel()
	req := kmsg.NewPtrControlledShutdownRequest()
	req.Version, req.BrokerID, req.BrokerEpoch = controlledShutdownVersion, b.id, b.epoch.Load()
	resp, err := req.RequestWith(ctx, controller)
	if err != nil {
		return nil, err
	}
	return resp.PartitionsRemaining, kerr.ErrorForCode(resp.ErrorCode)
}
