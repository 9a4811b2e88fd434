package node

import (
	"net/http"

	"github.com/millrace-broker/millrace/internal/config"
	"github.com/millrace-broker/millrace/server/internal/observe/console"
)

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
		Traffic: &b.replicas.Counters.Traffic, Requests: b.handlers.Requests(),
	}
}
