package quota

import (
	"math"
	"net/netip"
	"strconv"
	"testing"
	"testing/synctest"
	"time"
)

var testWindow = Window{Count: 11, Size: time.Second}

func newClients() *Clients { return New(Options{Window: testWindow, MutationWindow: testWindow}) }

func TestTheMostSpecificQuotaApplies(t *testing.T) {
	user, client := named("alice"), named("app")
	inKafkasOrder := []Entity{
		{User: user, Client: client},
		{User: user, Client: fallback},
		{User: user},
		{User: fallback, Client: client},
		{User: fallback, Client: fallback},
		{User: fallback},
		{Client: client},
		{Client: fallback},
	}
	c := newClients()
	for i, e := range inKafkasOrder {
		c.set(e, map[Kind]float64{Produce: float64(i + 1)})
	}
	for i, e := range inKafkasOrder {
		m := c.Meter(Produce, "User:alice", "app")
		if m.limit.perSecond != float64(i+1) {
			t.Errorf("got quota %v, want that of %+v", m.limit.perSecond, e)
		}
		if shared := c.Meter(Produce, "User:bob", "app").bucket == m.bucket; shared == e.User.Present {
			t.Errorf("under %+v, shared with another user: %v", e, shared)
		}
		if shared := c.Meter(Produce, "User:alice", "other").bucket == m.bucket; shared == e.Client.Present {
			t.Errorf("under %+v, shared with another client id: %v", e, shared)
		}
		c.set(e, nil)
	}
	if c.Meter(Produce, "User:alice", "app").Limited() {
		t.Error("a quota is left")
	}
}

func TestAClientThatWaitsGetsItsRateAtAnyRequestSize(t *testing.T) {
	const rate, seconds = 5e6, 600
	for _, size := range []float64{20e3, 1e6, 20e6} {
		synctest.Test(t, func(t *testing.T) {
			c := newClients()
			c.set(Entity{Client: fallback}, map[Kind]float64{Fetch: rate})
			sent, began := 0.0, time.Now()
			for ; time.Since(began) < seconds*time.Second; sent += size {
				time.Sleep(c.Meter(Fetch, "User:a", "app").Charge(size))
			}
			if got := sent / time.Since(began).Seconds(); math.Abs(got/rate-1) > 0.01 {
				t.Errorf("requests of %v bytes got %v bytes a second", size, got)
			}
		})
	}
}

func TestCreditStopsAtOneWindow(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := newClients()
		c.set(Entity{Client: fallback}, map[Kind]float64{Produce: 100})
		m := c.Meter(Produce, "User:a", "app")
		m.Charge(1)
		time.Sleep(time.Minute)
		if got := m.Charge(1200); got != time.Second {
			t.Errorf("waits %v, want 1s", got)
		}
	})
}

func TestInventedClientIDsHoldBoundedMemory(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := newClients()
		c.set(Entity{Client: fallback}, map[Kind]float64{Produce: 1})
		for i := range maxBuckets + 10 {
			if c.Meter(Produce, "User:a", strconv.Itoa(i)).Charge(2) == 0 {
				t.Fatalf("client %d escaped the quota", i)
			}
		}
		held := len(c.buckets)
		time.Sleep(2 * forgetAfter)
		if c.ForgetIdle(); held != maxBuckets || len(c.buckets) != 0 {
			t.Errorf("held %d buckets, and then %d", held, len(c.buckets))
		}
	})
}

func TestTrafficThatCannotBeHeldLeavesOneWindowOfDebt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var throttle Throttle
		throttle.Set(100, testWindow)
		time.Sleep(time.Minute)
		throttle.Count(1e9, false)
		if got := throttle.Delay(); got != 11*time.Second {
			t.Errorf("waits %v, want 11s", got)
		}
		throttle.Count(900, true)
		throttle.Count(1, false)
		if got := throttle.Delay(); got != 20*time.Second {
			t.Errorf("waits %v, want 20s", got)
		}
	})
}

func TestAskingAllocatesNothing(t *testing.T) {
	c := newClients()
	c.set(Entity{User: fallback}, map[Kind]float64{Fetch: 1})
	if allocations := testing.AllocsPerRun(100, func() {
		c.Meter(Produce, "User:a", "app").Charge(1)
		c.Meter(Fetch, "User:a", "app").Charge(1)
		c.AdmitAddress(netip.IPv6Loopback())
	}); allocations != 0 {
		t.Errorf("%v allocations", allocations)
	}
}
