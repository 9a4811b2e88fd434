package server

import (
	"context"
	"fmt"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/millrace-broker/millrace/internal/config"
)

const controlledShutdownVersion = 3

// handOver asks the controller to move this broker's leaderships to others. If
// that fails the broker stops all the same, and the controller notices then.
func (b *Broker) handOver() {
	link := b.peers.Controller(b.settings.InterBrokerListener())
	defer link.Close()
	attempts := config.ControlledShutdownMaxRetries.Of(b.settings)
	for attempt := 1; attempt <= attempts; attempt++ {
		controller := b.cluster.Controller()
		err := b.askToLeave(link)
		if err == nil {
			return
		}
		b.log.Warn("the controlled shutdown did not finish", "attempt", attempt, "of", attempts, "error", err)
		if attempt < attempts {
			// A new controller is worth asking at once.
			backoff, cancel := context.WithTimeout(context.Background(), config.ControlledShutdownRetryBackoff.Of(b.settings))
			_ = b.cluster.Await(backoff, func() bool { return b.cluster.Controller() != controller })
			cancel()
		}
	}
}

func (b *Broker) askToLeave(controller kmsg.Requestor) error {
	ctx, cancel := context.WithTimeout(context.Background(), config.ControllerSocketTimeout.Of(b.settings))
	defer cancel()
	req := kmsg.NewPtrControlledShutdownRequest()
	req.Version, req.BrokerID, req.BrokerEpoch = controlledShutdownVersion, b.id, b.epoch.Load()
	resp, err := req.RequestWith(ctx, controller)
	switch {
	case err != nil:
		return err
	case len(resp.PartitionsRemaining) > 0:
		return fmt.Errorf("%d partitions have no other replica in sync to lead them", len(resp.PartitionsRemaining))
	default:
		return kerr.ErrorForCode(resp.ErrorCode)
	}
}
