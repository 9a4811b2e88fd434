package web

import (
	"fmt"
	"io"
	"net/http"
	"runtime/pprof"
	"runtime/trace"
	"strconv"
	"strings"
	"time"
)

const (
	profilesPath      = "/debug/pprof/"
	maxProfileSeconds = 300
)

// profiles serves what `go tool pprof` asks for. Importing net/http/pprof for that
// would publish the profiles on the default mux of every program that embeds a broker.
func profiles(enabled bool) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		if !enabled {
			http.Error(w, "profiling is off; set millrace.http.profiling=true", http.StatusNotFound)
			return
		}
		if caller := CallerOf(r); !caller.SeesCluster() {
			caller.Refuse(w, "profiles need a known host name and, with an authorizer, Describe on the cluster")
			return
		}
		w.Header().Set("X-Content-Type-Options", "nosniff")
		switch name := strings.TrimPrefix(r.URL.Path, profilesPath); name {
		case "":
			fmt.Fprintln(w, "profile\ntrace")
			for _, profile := range pprof.Profiles() {
				fmt.Fprintln(w, profile.Name())
			}
		case "profile":
			record(w, r, 30, pprof.StartCPUProfile, pprof.StopCPUProfile)
		case "trace":
			record(w, r, 1, trace.Start, trace.Stop)
		default:
			snapshot(w, r, name)
		}
	}
}

func snapshot(w http.ResponseWriter, r *http.Request, name string) {
	profile := pprof.Lookup(name)
	if profile == nil {
		http.Error(w, "there is no such profile; "+profilesPath+" lists them", http.StatusNotFound)
		return
	}
	debug, _ := strconv.Atoi(r.URL.Query().Get("debug")) // without it, the binary form
	_ = profile.WriteTo(w, debug)                        // it fails only if the client has left
}

func record(w http.ResponseWriter, r *http.Request, seconds int, start func(io.Writer) error, stop func()) {
	if query := r.URL.Query(); query.Has("seconds") {
		var err error
		if seconds, err = strconv.Atoi(query.Get("seconds")); err != nil || seconds < 1 || seconds > maxProfileSeconds {
			http.Error(w, fmt.Sprintf("seconds: use a whole number from 1 to %d", maxProfileSeconds), http.StatusBadRequest)
			return
		}
	}
	length := time.Duration(seconds) * time.Second
	if err := http.NewResponseController(w).SetWriteDeadline(time.Now().Add(length + writeTimeout)); err != nil {
		return // the client has left
	}
	if err := start(w); err != nil {
		http.Error(w, err.Error(), http.StatusConflict) // another is being recorded
		return
	}
	defer stop()
	select {
	case <-time.After(length):
	case <-r.Context().Done():
	}
}
