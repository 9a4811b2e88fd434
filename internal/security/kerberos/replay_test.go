package kerberos

import (
	"errors"
	"fmt"
	"testing"
	"testing/synctest"
	"time"
)

func TestAClientThatFillsTheReplayCacheShutsOutNoOther(t *testing.T) {
	c, began := &replayCache{limit: 64}, time.Now()
	flood := func(i int) error {
		return c.admit("mallory", fmt.Append(nil, i), began.Add(time.Duration(i)*time.Millisecond), defaultClockSkew)
	}
	lagging := began.Add(-4 * time.Minute)
	must(t, c.admit("alice", []byte("first"), lagging, defaultClockSkew))
	for i := range 1000 {
		must(t, flood(i))
		if c.size > c.limit+1 {
			t.Fatalf("the cache holds %d entries", c.size)
		}
	}
	for i := range 1000 {
		if flood(i) == nil {
			t.Fatalf("replay %d was admitted", i)
		}
	}
	must(t, c.admit("alice", []byte("second"), lagging, defaultClockSkew))
	wantError(t, c.admit("alice", []byte("first"), lagging, defaultClockSkew), errReplay.Error())
}

func TestAReplayCacheFullOfClientsRefusesUntilTheyExpire(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := &replayCache{limit: 8}
		admit := func(client int) error { return c.admit(fmt.Sprint(client), nil, time.Now(), defaultClockSkew) }
		for client := range 4 {
			must(t, admit(client))
		}
		time.Sleep(defaultClockSkew)
		if err := admit(4); !errors.Is(err, errReplaysFull) {
			t.Errorf("got %v", err)
		}
		time.Sleep(sweepInterval)
		must(t, admit(4))
		if c.size != 2 || len(c.clients) != 1 {
			t.Errorf("%d entries of %d clients are left", c.size, len(c.clients))
		}
	})
}
