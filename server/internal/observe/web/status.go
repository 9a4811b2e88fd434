package web

import (
	"encoding/json"
	"net/http"
)

// Status is the body of /healthz and /readyz.
type Status struct {
	State string `json:"state"`
	Ready bool   `json:"ready"`
	// Reason says why the broker is not ready.
	Reason string `json:"reason,omitempty"`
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
