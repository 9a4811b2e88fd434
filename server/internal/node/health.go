package node

import (
	"fmt"
	"slices"

	"github.com/millrace-broker/millrace/internal/health"
	"github.com/millrace-broker/millrace/server/internal/observe/web"
)

// serving reports whether every part of the broker exists, and none has been stopped.
func (b *Broker) serving() bool {
	state := b.State()
	return state == RunningAsBroker || state == PendingControlledShutdown
}

// health is the status, by which a broker can also be required to be in sync.
func (b *Broker) health(inSync bool) web.Status {
	status := b.status()
	if !inSync || !status.Ready {
		return status
	}
	behind := 0
	for _, topic := range b.cluster.Topics() {
		for _, p := range topic.Partitions {
			if slices.Contains(p.Replicas, b.id) && !slices.Contains(p.ISR, b.id) {
				behind++
			}
		}
	}
	if behind > 0 {
		status.Ready, status.Reason = false, fmt.Sprintf("%d of the broker's replicas are out of sync", behind)
	} else if seen := b.quorumStatus(); seen != nil {
		status.Reason = notVoting(*seen)
		status.Ready = status.Reason == ""
	}
	return status
}

func (b *Broker) status() web.Status {
	state := b.State()
	status := web.Status{State: state.String()}
	switch state {
	case Starting, RecoveringFromUncleanShutdown:
		status.Reason, status.Loading = "the broker is starting", new(web.Loading(b.engine.LoadProgress()))
	case RunningAsBroker:
		status.Faults = b.handlers.Faults().Report().Counts
		status.Degraded = len(status.Faults) > 0
		switch {
		case b.cluster.Broker(b.id) == nil:
			status.Reason = "no controller has announced this broker yet"
		case status.Faults[health.DirOffline]+status.Faults[health.Stalled] >= len(b.settings.LogDirs()):
			status.Reason = "every log directory is stalled or offline"
		default:
			status.Ready = true
		}
	default:
		status.Reason = "the broker is stopping"
	}
	return status
}
