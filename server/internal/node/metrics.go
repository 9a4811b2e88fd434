package node

import (
	"net/http"

	"github.com/millrace-broker/millrace/internal/config"
	"github.com/millrace-broker/millrace/server/internal/observe/metrics"
)

// kafkaStates are the numbers by which Kafka's metrics tell the states.
var kafkaStates = [...]int{Starting: 1, RecoveringFromUncleanShutdown: 2, RunningAsBroker: 3, PendingControlledShutdown: 6, BrokerShuttingDown: 7}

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
				Controller: b.controller, Transactions: b.transactions, Lag: b.lag,
			}
		},
	})
}
