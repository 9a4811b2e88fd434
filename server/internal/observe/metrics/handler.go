// Package metrics serves the broker's figures to Prometheus. It reads them when it is scraped, and runs nothing in between.
//
// A figure that Kafka has too keeps the name that the JMX exporter's usual rules give it. Ours begin with millrace_.
// A label names only what the caller may see, while totals count everything.
//
// The format is written here, and not by Prometheus's client library, which would register collectors
// and an HTTP route globally in every program that embeds a broker.
package metrics

import (
	"bufio"
	"io"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/klauspost/compress/gzip"

	"github.com/millrace-broker/millrace/controller"
	"github.com/millrace-broker/millrace/engine"
	"github.com/millrace-broker/millrace/internal/quorum"
	"github.com/millrace-broker/millrace/server/internal/coordinator/txn"
	"github.com/millrace-broker/millrace/server/internal/delivery"
	"github.com/millrace-broker/millrace/server/internal/metadata"
	"github.com/millrace-broker/millrace/server/internal/network"
	"github.com/millrace-broker/millrace/server/internal/observe/faults"
	"github.com/millrace-broker/millrace/server/internal/observe/lag"
	"github.com/millrace-broker/millrace/server/internal/observe/web"
	"github.com/millrace-broker/millrace/server/internal/replica"
	"github.com/millrace-broker/millrace/server/internal/stats"
)

const (
	maxScrapes  = 4
	bufferBytes = 32 << 10
)

// Broker is what there is to read from the moment that the broker listens.
type Broker struct {
	MaxSeries             int
	MaxTransactionTimeout time.Duration
	// State returns the number that Kafka has for the broker's state.
	State  func() int
	Engine *engine.Engine
	Events *Events
	// Quorum returns nil unless the broker is on one.
	Quorum func() *quorum.Status
	// Parts returns nil while the broker starts or stops.
	Parts func() *Parts
}

// Parts are what there is to read while the broker serves.
type Parts struct {
	Sockets      *network.Server
	Requests     *stats.Requests
	Metadata     *metadata.Cache
	Replicas     *replica.Manager
	Controller   *controller.Controller
	Transactions *txn.Coordinator
	Delivery     *delivery.Service
	Lag          *lag.Monitor
	Faults       *faults.Source
}

// Events counts what the broker's parts report through callbacks. The zero value is ready.
type Events struct {
	Syncs                             stats.Histogram
	UncleanElections, ExpiredSessions atomic.Int64
}

type handler struct {
	Broker
	scrapes chan struct{}
	stalls  stalls
}

// Handler returns the handler of /metrics.
func Handler(b Broker) http.Handler {
	return &handler{Broker: b, scrapes: make(chan struct{}, maxScrapes)}
}

func (h *handler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	select {
	case h.scrapes <- struct{}{}:
		defer func() { <-h.scrapes }()
	default:
		w.Header().Set("Retry-After", "1")
		http.Error(w, "too many scrapes at once", http.StatusServiceUnavailable)
		return
	}
	setHeaders(w)
	w.Header().Set("Vary", "Accept-Encoding")
	if accepted := r.Header.Get("Accept-Encoding"); !strings.Contains(accepted, "gzip") || strings.Contains(accepted, "q=") {
		h.write(w, web.CallerOf(r)) // plain text suits a client with preferences too
		return
	}
	w.Header().Set("Content-Encoding", "gzip")
	compressed, _ := gzip.NewWriterLevel(w, gzip.BestSpeed) // the level is valid
	h.write(compressed, web.CallerOf(r))
	_ = compressed.Close() // it fails only if the client has left
}

func setHeaders(w http.ResponseWriter) {
	w.Header().Set("Content-Type", "text/plain; version=0.0.4; charset=utf-8")
	w.Header().Set("X-Content-Type-Options", "nosniff")
}

func (h *handler) write(w io.Writer, caller web.Caller) {
	p := &page{out: bufio.NewWriterSize(w, bufferBytes), caller: caller, maxSeries: h.MaxSeries}
	h.writeLife(p)
	writeProcess(p)
	if status := h.Quorum(); status != nil {
		writeQuorum(p, *status)
	}
	if parts := h.Parts(); parts != nil {
		var (
			measuring sync.WaitGroup // so that the wait for other brokers does not add to the rest
			groups    []lag.Group
			left      int
		)
		measuring.Go(func() { groups, left = parts.Lag.Read() })
		replicas, now := describeReplicas(parts.Replicas, caller), time.Now()
		h.writeCluster(p, parts)
		writeReplication(p, replicas, &parts.Replicas.Counters)
		writeTraffic(p, &parts.Replicas.Counters.Traffic)
		writeRequests(p, parts)
		h.writeStorage(p, replicas)
		writeFaults(p, parts.Faults.Report())
		writeScrubbing(p, h.Engine.ScrubStatus())
		h.writeTransactions(p, parts.Transactions, replicas, now)
		writeDelivery(p, parts.Delivery.Counts())
		measuring.Wait()
		writeGroups(p, groups, left)
	}
	p.gauge("millrace_metrics_dropped_series", "Series left out of this scrape by millrace.metrics.max.series.").is(int64(p.dropped))
	_ = p.out.Flush() // it fails only if the client has left
}
