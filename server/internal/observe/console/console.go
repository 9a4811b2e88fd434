// Package console is the broker's read-only web console.
//
// The pages are the static files in assets, which draw the JSON under /data/.
// That JSON is private to them, and changes with them. No request changes
// anything, and none returns a record or a setting. Nothing runs, and nothing is
// kept, between requests: the charts' history lives in the browser.
package console

import (
	"embed"
	"encoding/json"
	"errors"
	"net/http"
	"time"

	"github.com/millrace-broker/millrace/engine"
	"github.com/millrace-broker/millrace/server/internal/coordinator/group"
	"github.com/millrace-broker/millrace/server/internal/metadata"
	"github.com/millrace-broker/millrace/server/internal/observe/faults"
	"github.com/millrace-broker/millrace/server/internal/observe/lag"
	"github.com/millrace-broker/millrace/server/internal/observe/web"
	"github.com/millrace-broker/millrace/server/internal/stats"
)

// maxPages is how many pages are worked on at once. The limit on connections does not bound that,
// as a handler outlasts a client that has left.
const maxPages = 4

//go:embed assets
var assets embed.FS

// contentPolicy lets a page use nothing but the console's own files, and never turn a string into markup.
const contentPolicy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " +
	"base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'"

// Options say what a console shows.
type Options struct {
	Status func() web.Status
	// Broker returns nil while the broker starts or stops.
	Broker func() *Broker
}

// Broker is the parts of a broker that serves.
type Broker struct {
	ID        int32
	ClusterID string
	Metadata  *metadata.Cache
	Engine    *engine.Engine
	Groups    *group.Coordinator
	Lag       *lag.Monitor
	Faults    *faults.Source
	Traffic   *stats.Traffic
	Requests  *stats.Requests
}

type console struct {
	Options
	began time.Time
	pages chan struct{} // holds one for each that is being worked on
}

// New returns the console's handler, which belongs behind [web.Access.Identify].
func New(options Options) http.Handler {
	c := &console{Options: options, began: time.Now(), pages: make(chan struct{}, maxPages)}
	mux := http.NewServeMux()
	mux.HandleFunc("GET /{$}", func(w http.ResponseWriter, r *http.Request) { http.ServeFileFS(w, r, assets, "assets/index.html") })
	mux.Handle("GET /assets/{file}", http.FileServerFS(assets))
	mux.HandleFunc("GET /data/status", func(w http.ResponseWriter, r *http.Request) { writeJSON(w, c.status(web.CallerOf(r))) })
	mux.HandleFunc("GET /login", logIn)
	mux.Handle("GET /data/overview", page(c, view.overview))
	mux.Handle("GET /data/topics", page(c, view.topics))
	mux.Handle("GET /data/topic", page(c, view.topic))
	mux.Handle("GET /data/partition", page(c, view.partition))
	mux.Handle("GET /data/groups", page(c, view.groups))
	mux.Handle("GET /data/group", page(c, view.group))
	return guard(mux)
}

func guard(next http.Handler) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		header := w.Header()
		header.Set("Content-Security-Policy", contentPolicy)
		header.Set("Cross-Origin-Resource-Policy", "same-origin")
		header.Set("Referrer-Policy", "no-referrer")
		header.Set("X-Content-Type-Options", "nosniff")
		if !web.CallerOf(r).KnownHost {
			http.Error(w, "The console does not answer under this host name. Use the broker's IP address, or add the name to millrace.console.hosts.",
				http.StatusForbidden)
			return
		}
		next.ServeHTTP(w, r)
	}
}

// logIn has the browser ask for a password, which it then sends with every request.
func logIn(w http.ResponseWriter, r *http.Request) {
	switch caller := web.CallerOf(r); {
	case !caller.Guarded || caller.User != "":
		w.Header().Set("Location", "./") // http.Redirect would drop a proxy's prefix
		w.WriteHeader(http.StatusSeeOther)
	case caller.CanLogIn:
		caller.Refuse(w, "Log in as one of the broker's PLAIN or SCRAM users.")
	default:
		caller.Refuse(w, web.NeedsTLS)
	}
}

// notFoundError is a sentence for the user about what does not exist.
type notFoundError string

func (e notFoundError) Error() string { return string(e) }

// page serves the data of one page.
func page[T any](c *console, read func(view, *http.Request) (T, error)) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		select {
		case c.pages <- struct{}{}:
			defer func() { <-c.pages }()
		case <-r.Context().Done():
			return
		}
		broker := c.Broker()
		if broker == nil {
			http.Error(w, "The broker is starting or stopping.", http.StatusServiceUnavailable)
			return
		}
		switch data, err := read(view{broker, web.CallerOf(r)}, r); {
		case err == nil:
			writeJSON(w, data)
		case errors.As(err, new(notFoundError)):
			http.Error(w, err.Error(), http.StatusNotFound)
		default:
			http.Error(w, err.Error(), http.StatusServiceUnavailable)
		}
	}
}

func writeJSON[T any](w http.ResponseWriter, data T) {
	w.Header().Set("Content-Type", "application/json")
	_ = json.NewEncoder(w).Encode(data) // it fails only if the client has left
}

// view is a broker as one caller sees it. What the caller may not describe is as if it did not exist.
type view struct {
	*Broker
	caller web.Caller
}

// topicNamed returns nil for a topic that is hidden or absent.
func (v view) topicNamed(name string) *metadata.Topic {
	if !v.caller.SeesTopic(name) {
		return nil
	}
	return v.Metadata.Topic(name)
}

// withoutHiddenTopics changes groups, and returns them.
func (v view) withoutHiddenTopics(groups []lag.Group) []lag.Group {
	for i, g := range groups {
		groups[i], _ = g.Split(v.caller.SeesTopic)
	}
	return groups
}
