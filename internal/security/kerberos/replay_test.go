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

func TestARestartAdmitsNoReplayAndShutsOutNoLaggingClock(t *testing.T) {
	before, after, now := &replayCache{limit: 64}, &replayCache{limit: 64}, time.Now()
	flood := func(c *replayCache, i int) error {
		return c.admit("bob", fmt.Append(nil, i), now.Add(time.Duration(i)*time.Millisecond), defaultClockSkew)
	}
	ahead, behind := now.Add(4*time.Minute), now.Add(-4*time.Minute)
	must(t, before.admit("alice", []byte("first"), ahead, defaultClockSkew))
	before.save()
	for i := range 200 {
		must(t, flood(before, i))
	}
	must(t, after.restore(before.save()))
	wantError(t, after.admit("alice", []byte("first"), ahead, defaultClockSkew), errReplay.Error())
	must(t, after.admit("alice", []byte("second"), behind, defaultClockSkew))
	for i := range 200 {
		if flood(after, i) == nil {
			t.Fatalf("replay %d was admitted", i)
		}
	}
}

func FuzzSavedReplays(f *testing.F) {
	seed := &replayCache{limit: 8}
	must(f, seed.admit("alice", nil, time.Now(), defaultClockSkew))
	f.Add(seed.save())
	f.Fuzz(func(t *testing.T, saved []byte) {
		c := &replayCache{limit: 8}
		_ = c.restore(saved) // most are damaged
		if c.size > c.limit+2 || len(c.save()) > len(saved) {
			t.Errorf("%d bytes have made %d entries, and %d bytes", len(saved), c.size, len(c.save()))
		}
	})
}
