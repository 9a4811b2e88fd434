package console

import (
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/millrace-broker/millrace/server/internal/observe/web"
	"github.com/millrace-broker/millrace/server/internal/stats"
)

// status is what every page asks for first.
type status struct {
	web.Status
	// UptimeMs is also the clock by which the browser turns counters into rates.
	UptimeMs int64 `json:"uptimeMs"`
	// Login is nil unless ACLs apply.
	Login *login `json:"login"`
	// The rest is set only if the other pages can be had.
	Serving bool     `json:"serving"`
	Broker  int32    `json:"broker"`
	Cluster string   `json:"cluster"` // empty if it is hidden
	Traffic *traffic `json:"traffic"`
}

type login struct {
	User     string `json:"user"` // empty for a caller who has not logged in
	Possible bool   `json:"possible"`
}

// traffic counts what clients have done since the broker started.
type traffic struct {
	BytesIn   uint64 `json:"bytesIn"`
	BytesOut  uint64 `json:"bytesOut"`
	RecordsIn uint64 `json:"recordsIn"`
	// Produce and Fetch count requests by their latency, in buckets that end at Bounds seconds.
	Bounds  []float64 `json:"bounds"`
	Produce []uint64  `json:"produce"`
	Fetch   []uint64  `json:"fetch"`
}

func (c *console) status(caller web.Caller) status {
	s := status{Status: c.Status(), UptimeMs: time.Since(c.began).Milliseconds()}
	if caller.Guarded {
		s.Login = &login{User: caller.User, Possible: caller.CanLogIn}
	}
	if b := c.Broker(); b != nil {
		s.Serving, s.Broker, s.Traffic = true, b.ID, b.traffic()
		if caller.SeesCluster() {
			s.Cluster = b.ClusterID
		}
	}
	return s
}

func (b *Broker) traffic() *traffic {
	volume, _ := b.Traffic.Read()
	produce, fetch := b.Requests.Of(kmsg.Produce).Latency.Read(), b.Requests.Of(kmsg.Fetch).Latency.Read()
	t := &traffic{
		BytesIn: volume[stats.BytesIn], BytesOut: volume[stats.BytesOut], RecordsIn: volume[stats.RecordsIn],
		Produce: produce.Counts[:], Fetch: fetch.Counts[:],
	}
	for _, bound := range stats.Bounds {
		t.Bounds = append(t.Bounds, bound.Seconds())
	}
	return t
}
