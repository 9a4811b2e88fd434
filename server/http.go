package server

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"sync"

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

func (b *Broker) listenHTTP(context.Context) (err error) {
	address, chosen := b.settings.HTTPListener()
	if address == "" || !chosen && !b.options.DefaultHTTP {
		return nil
	}
	b.web, err = web.Listen(address, web.Routes{
		Status:    b.status,
		Metrics:   http.NotFoundHandler(),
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

// whileServing builds a handler that needs the broker's parts when it is first asked for, and stands in for it until they exist.
func (b *Broker) whileServing(build func() http.Handler) http.HandlerFunc {
	handler := sync.OnceValue(build)
	return func(w http.ResponseWriter, r *http.Request) {
		if b.serving() {
			handler().ServeHTTP(w, r)
			return
		}
		w.Header().Set("Refresh", "2")
		http.Error(w, "Not ready: "+b.status().Reason+".", http.StatusServiceUnavailable)
	}
}

func (b *Broker) status() web.Status {
	state := b.State()
	status := web.Status{State: state.String()}
	switch state {
	case Starting, RecoveringFromUncleanShutdown:
		status.Reason = "the broker is starting"
	case RunningAsBroker:
		if status.Ready = b.cluster.Broker(b.id) != nil; !status.Ready {
			status.Reason = "no controller has announced this broker yet"
		}
	default:
		status.Reason = "the broker is stopping"
	}
	return status
}
