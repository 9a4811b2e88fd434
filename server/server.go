package server

import (
	"context"
	"log/slog"

	"github.com/millrace-broker/millrace/internal/config"
	"github.com/millrace-broker/millrace/server/internal/node"
)

// Options say where a broker's settings come from. Each source overrides those
// above it. With none, the broker listens on 127.0.0.1:9092 and keeps its data
// in ./millrace-data.
type Options struct {
	// File is the path of a server.properties, or empty.
	File string
	// Environ holds variables in the form of os.Environ, of which those that begin with KAFKA_ count.
	Environ []string
	// Settings are key=value pairs.
	Settings []string
	// Logger is nil for no log.
	Logger *slog.Logger
	// DefaultHTTP opens the HTTP listener at its default address if
	// millrace.http.listener is not set, as `millrace serve` does.
	DefaultHTTP bool
}

// Broker is a running broker. Its methods are safe for concurrent use.
type Broker struct {
	node node.Node
}

// Start runs a broker, and returns once it can be used. In a cluster that is when the controller has counted it in,
// for which Start waits twice zookeeper.session.timeout.ms and 5 seconds at most.
// ctx bounds only the start. If that fails, whatever was started is stopped again.
func Start(ctx context.Context, options Options) (*Broker, error) {
	sources := config.Sources{File: options.File, Environ: options.Environ, Overrides: options.Settings}
	if !config.IsFromCommandLine(ctx) {
		sources.OverrideOrigin = "Options.Settings"
	}
	started, err := node.StartByRole(ctx, node.Options{Sources: sources, Logger: options.Logger, DefaultHTTP: options.DefaultHTTP})
	if err != nil {
		return nil, err
	}
	// The command has a readiness check for this, and must stay up until, say, its name has reached the DNS.
	if broker, isBroker := started.(*node.Broker); isBroker && !config.IsFromCommandLine(ctx) {
		if err := broker.AwaitAnnounced(ctx); err != nil {
			return nil, broker.Abort(err)
		}
	}
	return &Broker{started}, nil
}

// Addr returns the address to which the first listener is bound, as host:port.
func (b *Broker) Addr() string { return b.node.Addr() }

// ListenerAddr returns the address to which the named listener is bound, as host:port, or "" if there is none.
func (b *Broker) ListenerAddr(name string) string { return b.node.ListenerAddr(name) }

// HTTPAddr returns the address to which the HTTP listener is bound, as host:port, or "" if there is none.
func (b *Broker) HTTPAddr() string { return b.node.HTTPAddr() }

// Done is closed when the broker has stopped: after Close, or by itself after a
// fault that it cannot serve through, such as the loss of every log directory.
func (b *Broker) Done() <-chan struct{} { return b.node.Done() }

// Err returns the fault that stopped the broker, or that kept it from stopping
// cleanly. It is nil while the broker runs.
func (b *Broker) Err() error { return b.node.Err() }

// Close hands the broker's partitions to others, stops it, syncs its logs and
// returns Err. It is safe to repeat.
func (b *Broker) Close() error { return b.node.Close() }
