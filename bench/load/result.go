package load

import (
	"sync"
	"time"

	"github.com/HdrHistogram/hdrhistogram-go"
)

// Totals count what the broker has answered. Bytes are those of batches: before compression when producing, and as
// stored when fetching.
type Totals struct {
	Requests int64 `json:"requests"`
	Batches  int64 `json:"batches"`
	Records  int64 `json:"records"`
	Bytes    int64 `json:"bytes"`
}

func (t *Totals) add(more Totals) {
	*t = Totals{t.Requests + more.Requests, t.Batches + more.Batches, t.Records + more.Records, t.Bytes + more.Bytes}
}

// Percentiles are times from when a request was due, to three digits.
type Percentiles struct {
	P50  time.Duration `json:"p50Ns"`
	P90  time.Duration `json:"p90Ns"`
	P99  time.Duration `json:"p99Ns"`
	P999 time.Duration `json:"p999Ns"`
	Max  time.Duration `json:"maxNs"`
}

// Result is the outcome of a run, or of its part so far.
type Result struct {
	Totals
	Elapsed time.Duration `json:"elapsedNs"`
	// Reply is the time to the broker's answer, and Delivery to the consumer's having the batch.
	Reply    Percentiles `json:"reply,omitzero"`
	Delivery Percentiles `json:"delivery,omitzero"`
}

const longestTime = time.Hour

type meter struct {
	mu              sync.Mutex // guards the fields below
	totals          Totals
	last            time.Time
	reply, delivery *hdrhistogram.Histogram
}

func newMeter() *meter {
	return &meter{reply: hdrhistogram.New(1, longestTime.Microseconds(), 3), delivery: hdrhistogram.New(1, longestTime.Microseconds(), 3)}
}

// count notes work that has just ended. due is zero if it had no reply.
func (m *meter) count(more Totals, due time.Time) {
	now := time.Now()
	m.mu.Lock()
	defer m.mu.Unlock()
	m.totals.add(more)
	m.last = now
	if !due.IsZero() {
		record(m.reply, now.Sub(due))
	}
}

func (m *meter) deliver(due time.Time) (now time.Time) {
	now = time.Now()
	m.mu.Lock()
	defer m.mu.Unlock()
	m.last = now
	record(m.delivery, now.Sub(due))
	return now
}

func record(times *hdrhistogram.Histogram, d time.Duration) {
	_ = times.RecordValue(min(max(d, time.Microsecond), longestTime).Microseconds()) // it is in range
}

func (m *meter) result(began time.Time) Result {
	m.mu.Lock()
	defer m.mu.Unlock()
	return Result{Totals: m.totals, Elapsed: max(0, m.last.Sub(began)), Reply: percentiles(m.reply), Delivery: percentiles(m.delivery)}
}

func percentiles(times *hdrhistogram.Histogram) Percentiles {
	if times.TotalCount() == 0 {
		return Percentiles{}
	}
	at := func(percent float64) time.Duration {
		return time.Duration(times.ValueAtPercentile(percent)) * time.Microsecond
	}
	return Percentiles{P50: at(50), P90: at(90), P99: at(99), P999: at(99.9), Max: at(100)}
}
