// Package web is the broker's HTTP listener: health checks, profiles, and a place for metrics and the console.
//
// It answers only GET and HEAD, bounds whatever a client can make it hold, and logs no requests. Health is open to
// all. The other routes get a [Caller], and name only what that may see.
package web

import (
	"encoding/json"
	"errors"
	"log/slog"
	"net"
	"net/http"
	"sync"
	"time"

	"github.com/millrace-broker/millrace/internal/health"
)

const (
	maxHeaderBytes = 16 << 10
	readTimeout    = 10 * time.Second
	writeTimeout   = time.Minute
	idleTimeout    = 2 * time.Minute
)

// Routes are what a Server serves.
type Routes struct {
	// Status is for /healthz and /readyz. With inSync, a broker is ready only if its replicas are in sync.
	Status    func(inSync bool) Status
	Metrics   http.Handler // for /metrics
	Console   http.Handler // for every path that nothing else takes
	Profiling bool
	Access    *Access
}

// Server is a listener that serves.
type Server struct {
	http     *http.Server
	listener *dualListener
	running  sync.WaitGroup // the accepting goroutine, and one for each connection
}

// Listen binds address and serves on it until Close.
func Listen(address string, routes Routes, log *slog.Logger) (*Server, error) {
	listener, err := net.Listen("tcp", address)
	if err != nil {
		return nil, err
	}
	s := &Server{listener: &dualListener{Listener: listener}}
	s.http = &http.Server{
		Handler: routes.mux(), ConnState: (&connections{running: &s.running}).track, ConnContext: withConn,
		MaxHeaderBytes: maxHeaderBytes, ReadTimeout: readTimeout, WriteTimeout: writeTimeout, IdleTimeout: idleTimeout,
		ErrorLog: slog.NewLogLogger(log.Handler(), slog.LevelWarn),
	}
	s.running.Go(func() {
		if err := s.http.Serve(s.listener); !errors.Is(err, http.ErrServerClosed) {
			log.Error("the HTTP listener has stopped", "error", err)
		}
	})
	return s, nil
}

func (r Routes) mux() *http.ServeMux {
	mux := http.NewServeMux()
	mux.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) { r.Status(false).write(w, true) })
	mux.HandleFunc("GET /readyz", func(w http.ResponseWriter, req *http.Request) {
		status := r.Status(req.URL.Query().Has("in-sync"))
		status.write(w, status.Ready)
	})
	mux.Handle("GET /metrics", r.Access.Identify(r.Metrics))
	mux.Handle("GET "+profilesPath, r.Access.Identify(profiles(r.Profiling)))
	mux.Handle("GET /", r.Access.Identify(r.Console))
	return mux
}

// Addr returns the address to which the listener is bound.
func (s *Server) Addr() net.Addr { return s.listener.Addr() }

// Close ends every connection, and waits for the handlers.
func (s *Server) Close() {
	_ = s.http.Close() // nothing is lost if the listener fails to close
	s.running.Wait()
}

// Status is the body of /healthz and /readyz.
type Status struct {
	State string `json:"state"`
	Ready bool   `json:"ready"`
	// Reason says why the broker is not ready.
	Reason string `json:"reason,omitempty"`
	// Degraded is set if a log or a directory has a fault. The broker is ready all the same, for its other partitions.
	Degraded bool `json:"degraded,omitempty"`
	// Faults counts those by kind.
	Faults map[health.Kind]int `json:"faults,omitempty"`
	// Loading is set while the logs are being loaded or recovered.
	Loading *Loading `json:"loading,omitempty"`
}

// Loading is the progress of start-up.
type Loading struct {
	Logs              int `json:"logs"`
	LogsLoaded        int `json:"logsLoaded"`
	SegmentsRecovered int `json:"segmentsRecovered"`
}

func (s Status) write(w http.ResponseWriter, ok bool) {
	w.Header().Set("Content-Type", "application/json")
	w.Header().Set("Cache-Control", "no-store")
	if !ok {
		w.WriteHeader(http.StatusServiceUnavailable)
	}
	_ = json.NewEncoder(w).Encode(s) // it fails only if the client has left
}
