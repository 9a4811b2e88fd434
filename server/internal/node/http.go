package node

import (
	"context"
	"fmt"
	"net/http"
	"slices"

	"github.com/millrace-broker/millrace/internal/config"
	"github.com/millrace-broker/millrace/server/internal/observe/console"
	"github.com/millrace-broker/millrace/server/internal/observe/metrics"
	"github.com/millrace-broker/millrace/server/internal/observe/web"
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
		Access:    b.newHTTPAccess(),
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

func (b *Broker) newConsole() http.Handler {
	if !config.ConsoleEnable.Of(b.settings) {
		return http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			http.Error(w, "the console is off; set millrace.console.enable=true", http.StatusNotFound)
		})
	}
	return console.New(console.Options{Status: b.status, Broker: b.consoleParts})
}

func (b *Broker) consoleParts() *console.Broker {
	if !b.serving() {
		return nil
	}
	return &console.Broker{
		ID: b.id, ClusterID: b.clusterID, Metadata: b.cluster, Engine: b.engine, Groups: b.groups, Lag: b.lag,
		Faults: b.handlers.Faults(), Traffic: &b.replicas.Counters.Traffic, Requests: b.handlers.Requests(),
	}
}

// kafkaStates are the numbers by which Kafka's metrics tell the states.
var kafkaStates = [...]int{
	Starting: 1, RecoveringFromUncleanShutdown: 2, RunningAsBroker: 3, PendingControlledShutdown: 6, BrokerShuttingDown: 7,
}

func (b *Broker) newMetrics() http.Handler {
	return metrics.Handler(metrics.Broker{
		MaxSeries: config.MetricsMaxSeries.Of(b.settings), MaxTransactionTimeout: config.TransactionMaxTimeout.Of(b.settings),
		Engine: b.engine, Events: &b.events,
		State: func() int { return kafkaStates[b.State()] },
		Parts: func() *metrics.Parts {
			if !b.serving() {
				return nil
			}
			return &metrics.Parts{
				Sockets: b.sockets, Requests: b.handlers.Requests(), Metadata: b.cluster, Replicas: b.replicas,
				Controller: b.controller, Transactions: b.transactions, Lag: b.lag, Faults: b.handlers.Faults(),
			}
		},
	})
}
