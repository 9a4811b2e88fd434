package stats

import (
	"maps"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// Requests counts the requests that arrive on the broker's listeners.
type Requests struct {
	byKey [kmsg.MaxKey + 1]Request
	// FollowerFetch is counted apart from the fetches of consumers.
	FollowerFetch Request
}

// Of returns the counters of a key that kmsg knows. Those of Fetch are the consumers'.
func (r *Requests) Of(key kmsg.Key) *Request { return &r.byKey[key] }

// Each visits Produce, the two kinds of Fetch, and whatever else has been counted, under the names that Kafka's metrics have for them.
func (r *Requests) Each(visit func(name string, counters *Request)) {
	visit("Produce", r.Of(kmsg.Produce))
	visit("FetchConsumer", r.Of(kmsg.Fetch))
	visit("FetchFollower", &r.FollowerFetch)
	for key := kmsg.Fetch + 1; key <= kmsg.MaxKey; key++ {
		if seen := r.Of(key).Latency.Read(); seen.Count() > 0 {
			visit(kafkasSpelling().Replace(key.Name()), r.Of(key))
		}
	}
}

var kafkasSpelling = sync.OnceValue(func() *strings.Replacer {
	return strings.NewReplacer("ISR", "Isr", "SASL", "Sasl", "ACL", "Acl", "ID", "Id", "SCRAM", "Scram", "Assignments", "Reassignments")
})

// Request counts one kind of request.
type Request struct {
	Latency Histogram

	throttled, throttledMs atomic.Uint64

	mu     sync.Mutex // guards errors
	errors map[int16]uint64
}

// Fail counts an error code in a response. It does nothing for 0.
func (r *Request) Fail(code int16) {
	if code != 0 {
		r.fail(code)
	}
}

func (r *Request) fail(code int16) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.errors == nil {
		r.errors = map[int16]uint64{}
	}
	r.errors[code]++
}

// Errors returns how often each error code was sent.
func (r *Request) Errors() map[int16]uint64 {
	r.mu.Lock()
	defer r.mu.Unlock()
	return maps.Clone(r.errors)
}

// Throttle counts a pause that a quota has imposed.
func (r *Request) Throttle(ms int32) {
	r.throttled.Add(1)
	r.throttledMs.Add(uint64(ms))
}

// Throttled returns the number of pauses, and their sum.
func (r *Request) Throttled() (pauses uint64, total time.Duration) {
	return r.throttled.Load(), time.Duration(r.throttledMs.Load()) * time.Millisecond
}
