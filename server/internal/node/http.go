package node

import (
	"context"
	"fmt"
	"slices"

	"github.com/millrace-broker/millrace/internal/config"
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
