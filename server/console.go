package server

import (
	"net"
	"net/http"
	"os"
	"slices"

	"github.com/millrace-broker/millrace/internal/config"
	"github.com/millrace-broker/millrace/server/internal/console"
)

func (b *Broker) newConsole() http.Handler {
	if !config.ConsoleEnable.Of(b.settings) {
		return http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			http.Error(w, "the console is off; set millrace.console.enable=true", http.StatusNotFound)
		})
	}
	return console.New(console.Options{Hosts: b.consoleHosts, Status: b.status, Broker: b.consoleParts})
}

// consoleHosts returns the names that the settings give this broker.
func (b *Broker) consoleHosts() []string {
	address, _ := b.settings.HTTPListener()
	own, _, _ := net.SplitHostPort(address) // the settings have checked it
	hosts := append(slices.Clone(config.ConsoleHosts.Of(b.settings)), own)
	for _, l := range b.config().AdvertisedListeners() {
		if l.Host == "" {
			l.Host, _ = os.Hostname() // a broker that cannot tell does not start
		}
		hosts = append(hosts, l.Host)
	}
	return hosts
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
