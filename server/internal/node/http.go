package node

import (
	"context"
	"fmt"
	"log/slog"
	"net/http"
	"slices"

	"github.com/millrace-broker/millrace/internal/config"
	"github.com/millrace-broker/millrace/server/internal/observe/console"
	"github.com/millrace-broker/millrace/server/internal/observe/metrics"
	"github.com/millrace-broker/millrace/server/internal/observe/web"
)

// HTTPAddr returns the address to which the HTTP listener is bound, as host:port, or "" if there is none.
func (b *Broker) HTTPAddr() string { return addrOf(b.web) }

func addrOf(server *web.Server) string {
	if server == nil {
		return ""
	}
	return server.Addr().String()
}

func (b *Broker) listenHTTP(context.Context) (err error) {
	b.web, err = listenHTTP(b.settings, b.options.DefaultHTTP, b.log, b.routes())
	if b.web != nil {
		// First in the list, so that health checks are answered until the logs are synced.
		b.undo = slices.Insert(b.undo, 0, func() error { b.web.Close(); return nil })
	}
	return err
}

func (b *Broker) routes() web.Routes {
	return web.Routes{
		Status:    b.health,
		Metrics:   b.newMetrics(),
		Console:   b.newConsole(),
		Profiling: config.HTTPProfiling.Of(b.settings),
		Access:    b.newHTTPAccess(),
	}
}

// listenHTTP returns nil if no listener is wanted.
func listenHTTP(settings *config.Broker, byDefault bool, log *slog.Logger, routes web.Routes) (*web.Server, error) {
	address, chosen := settings.HTTPListener()
	if address == "" || !chosen && !byDefault {
		return nil, nil
	}
	return bindHTTP(address, chosen, log, routes)
}

// bindHTTP goes on without a listener if the address is not free, unless the user chose it.
func bindHTTP(address string, chosen bool, log *slog.Logger, routes web.Routes) (*web.Server, error) {
	server, err := web.Listen(address, routes, log)
	switch {
	case err == nil:
		log.Info("serving metrics, health checks and the console", "url", "http://"+addrOf(server))
	case chosen:
		return nil, fmt.Errorf("%w; change millrace.http.listener, or leave it empty for no HTTP listener", err)
	default:
		log.Warn("going on without metrics, health checks and the console; give millrace.http.listener a free port", "error", err)
	}
	return server, nil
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
		Engine: b.engine, Events: &b.events, Quorum: b.quorumStatus,
		State: func() int { return kafkaStates[b.State()] },
		Parts: func() *metrics.Parts {
			if !b.serving() {
				return nil
			}
			return &metrics.Parts{
				Sockets: b.sockets, Requests: b.handlers.Requests(), Metadata: b.cluster, Replicas: b.replicas,
				Controller: b.controller, Transactions: b.transactions, Delivery: b.delivery, Lag: b.lag, Faults: b.handlers.Faults(),
			}
		},
	})
}
