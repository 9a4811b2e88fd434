package api

import (
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/millrace-broker/millrace/server/internal/admin"
	"github.com/millrace-broker/millrace/server/internal/quota"
)

// A client over its quota is answered at once, told how long to wait, and not read for that long (KIP-219).

func (s *Server) meter(c *call, kind quota.Kind) quota.Meter {
	if c.inProcess {
		return quota.Meter{}
	}
	return s.Quotas.Meter(kind, c.principal, c.ClientID)
}

// throttle pauses the connection, and returns the response's throttle_time_ms.
func (s *session) throttle(d time.Duration) int32 {
	if d <= 0 {
		return 0
	}
	s.conn.Pause(d)
	ms := int32((d + time.Millisecond - 1).Milliseconds())
	s.counters.Of(s.call.Key).Throttle(ms)
	return ms
}

// stopwatch charges the time spent on a request to request_percentage. Without that quota it reads no clock.
type stopwatch struct {
	meter quota.Meter
	began time.Time
}

func startStopwatch(meter quota.Meter) stopwatch {
	if !meter.Limited() {
		return stopwatch{}
	}
	return stopwatch{meter, time.Now()}
}

func (w *stopwatch) elapsed() time.Duration {
	if !w.meter.Limited() {
		return 0
	}
	return time.Since(w.began)
}

// discount leaves out time that the client did not cause.
func (w *stopwatch) discount(d time.Duration) { w.began = w.began.Add(d) }

// charge returns how long the client must wait.
func (w *stopwatch) charge(spent time.Duration) time.Duration {
	return w.meter.Charge(100 * spent.Seconds())
}

// chargeRequest charges an answered request, and throttles its sender if that is due.
func (s *session) chargeRequest(resp kmsg.Response) {
	c := &s.call
	spent := c.decoded
	if !s.api.waits {
		spent = c.stopwatch.elapsed()
	}
	delay := c.stopwatch.charge(spent)
	if !c.throttledUntil.IsZero() {
		delay = max(delay, time.Until(c.throttledUntil))
	}
	if ms := s.throttle(delay); ms > 0 {
		if throttled, ok := resp.(kmsg.SetThrottleResponse); ok {
			throttled.SetThrottle(ms)
		}
	}
}

// requestMeter exempts logging in, and the requests that run the cluster if their sender may send them.
func (s *session) requestMeter() quota.Meter {
	c := &s.call
	meter := s.meter(c, quota.Request)
	if !meter.Limited() {
		return meter
	}
	runsCluster := c.rule == brokersOnly || c.Key == kmsg.WriteTxnMarkers
	if s.login.Proving() || runsCluster && c.permitsCluster(kmsg.ACLOperationClusterAction) {
		return quota.Meter{}
	}
	return meter
}

// firstWithQuotaError gives the version from which a request is refused in debt, and not only slowed (KIP-599).
var firstWithQuotaError = map[kmsg.Key]int16{kmsg.CreateTopics: 6, kmsg.DeleteTopics: 5, kmsg.CreatePartitions: 3}

// mutationCharge charges the partitions that a request creates or deletes to controller_mutation_rate.
func (s *Server) mutationCharge(c *call) admin.Charge {
	meter := s.meter(c, quota.Mutation)
	first, explicit := firstWithQuotaError[c.Key]
	strict := explicit && c.Version >= first
	return func(partitions int) error {
		if strict {
			if debt := meter.Delay(); debt > 0 {
				c.throttledUntil = time.Now().Add(debt)
				return kerr.ThrottlingQuotaExceeded
			}
		}
		if debt := meter.Charge(float64(partitions)); debt > 0 && explicit && !strict {
			c.throttledUntil = time.Now().Add(debt)
		}
		return nil
	}
}
