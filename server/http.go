package server

import (
	"context"
	"fmt"
	"slices"

	"github.com/millrace-broker/millrace/internal/config"
	"github.com/millrace-broker/millrace/server/internal/web"
)

// HTTPAddr returns the address to which the HTTP listener is bound, as host:port, or "" if there is none.
func (b *Broker) HTTPAddr() string {
	if b.web == nil {
		return ""
	}
	return b.web.Addr().String()
}

func (b *Broker) listenHTTP(context.Context) error {
	address, chosen := b.settings.HTTPListener()
	if address == "" || !chosen && !b.options.DefaultHTTP {
		return nil
	}
	return b.bindHTTP(address, chosen)
}

// bindHTTP goes on without a listener if the address is not free, unless the user chose it.
func (b *Broker) bindHTTP(address string, chosen bool) (err error) {
	b.web, err = web.Listen(address, web.Routes{
		Status:    b.health,
		Metrics:   b.newMetrics(),
		Console:   b.newConsole(),
		Profiling: config.HTTPProfiling.Of(b.settings),
	}, b.log)
	switch {
	case err == nil:
		b.log.Info("serving metrics, health checks and the console", "url", "http://"+b.HTTPAddr())
		// First in the list, so that health checks are answered until the logs are synced.
		b.undo = slices.Insert(b.undo, 0, func() error { b.web.Close(); return nil })
	case chosen:
		return fmt.Errorf("%w; change millrace.http.listener, or leave it empty for no HTTP listener", err)
	default:
		b.log.Warn("going on without metrics, health checks and the console; give millrace.http.listener a free port", "error", err)
	}
	return nil
}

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
		if status.Ready = b.cluster.Broker(b.id) != nil; !status.Ready {
			status.Reason = "no controller has announced this broker yet"
		}
	default:
		status.Reason = "the broker is stopping"
	}
	return status
}
