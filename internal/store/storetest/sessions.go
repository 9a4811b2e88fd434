package storetest

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/millrace-broker/millrace/internal/store"
)

type watchFunc func(context.Context, string, func()) (func(), error)

// watch returns a function that waits for a notification after which cond
// holds. Like a real watcher, it looks only when it is told to.
func (f fixture) watch(arm watchFunc, path string) (await func(what string, cond func() bool)) {
	f.Helper()
	notified := make(chan struct{}, 1)
	cancel, err := arm(f.ctx, path, func() {
		select {
		case notified <- struct{}{}:
		default:
		}
	})
	f.check(err)
	f.Cleanup(cancel)
	return func(what string, cond func() bool) {
		f.Helper()
		for {
			select {
			case <-notified:
				if cond() {
					return
				}
			case <-f.ctx.Done():
				f.Fatalf("no notification of %s", what)
			}
		}
	}
}

func dataWatch(f fixture) {
	watcher := f.connect()
	await := f.watch(watcher.WatchData, "/a")
	for range 2 {
		f.write(create("/a"))
		await("the creation", func() bool { return f.exists(watcher, "/a") })
		for version := range int32(3) {
			f.write(store.Set("/a", nil, version))
			await("a change", func() bool {
				stat, _, _ := watcher.Exists(f.ctx, "/a")
				return stat.Version == version+1
			})
		}
		f.write(store.Delete("/a", store.AnyVersion))
		await("the deletion", func() bool { return !f.exists(watcher, "/a") })
	}
}

func childWatch(f fixture) {
	watcher := f.connect()
	await := f.watch(watcher.WatchChildren, "/a")
	awaitChildren := func(want ...string) {
		f.Helper()
		await(fmt.Sprint("children ", want), func() bool {
			names, _ := watcher.Children(f.ctx, "/a")
			return slices.Equal(names, want)
		})
	}
	for range 2 {
		f.write(create("/a"))
		f.write(create("/a/x"))
		awaitChildren("x")
		f.write(create("/a/y"))
		awaitChildren("x", "y")
		f.write(store.Delete("/a/x", 0))
		awaitChildren("y")
		f.write(store.Delete("/a/y", 0), store.Delete("/a", 0))
		awaitChildren()
	}
}

func cancelledWatchIsSilent(f fixture) {
	var calls atomic.Int32
	cancel, err := f.s.WatchData(f.ctx, "/a", func() { calls.Add(1) })
	f.check(err)
	await := f.watch(f.s.WatchData, "/a")
	cancel()
	cancel()
	f.write(create("/a"))
	await("the creation", func() bool { return true })
	if n := calls.Load(); n != 0 {
		f.Errorf("a cancelled watch was called %d times", n)
	}
}

func closeEndsTheSession(f fixture) {
	leaver := f.connect()
	_, err := leaver.Multi(f.ctx, store.Create("/e", nil, store.Ephemeral), create("/p"))
	f.check(err)
	await := f.watch(f.s.WatchData, "/e")
	f.check(leaver.Close())
	if f.exists(f.s, "/e") || !f.exists(f.s, "/p") {
		f.Error("Close must remove the ephemeral nodes, and only those")
	}
	await("the removal", func() bool { return true })
	_, _, err = leaver.Get(f.ctx, "/p")
	f.wantError("read after Close", err, store.ErrClosed)
	_, err = leaver.Multi(f.ctx, create("/q"))
	f.wantError("write after Close", err, store.ErrClosed)
}

func expiryStartsANewSession(f fixture) {
	s := f.connect()
	first := s.Session()
	_, err := s.Multi(f.ctx, store.Create("/e", nil, store.Ephemeral))
	f.check(err)
	awaitRemoval := f.watch(f.s.WatchData, "/e")
	awaitData := f.watch(s.WatchData, "/a")

	events, resume := make(chan store.SessionEvent, 2), make(chan struct{})
	s.OnSession(func(event store.SessionEvent) {
		events <- event
		select {
		case <-resume:
		case <-f.ctx.Done():
		}
	})
	expect := func(want store.SessionEvent) {
		f.Helper()
		select {
		case got := <-events:
			if got != want {
				f.Fatalf("session %v, want %v", got, want)
			}
		case <-f.ctx.Done():
			f.Fatalf("session never %v", want)
		}
	}
	var expiring sync.WaitGroup
	f.Cleanup(expiring.Wait)
	expiring.Go(func() { f.backend.Expire(s) })

	expect(store.Expired)
	awaitRemoval("the ephemeral node's removal", func() bool { return !f.exists(f.s, "/e") })
	_, err = s.Multi(f.ctx, create("/zombie"))
	f.wantError("write between sessions", err, store.ErrSessionExpired)
	f.write(create("/a"))
	close(resume)

	expect(store.Established)
	if s.Session() == first || f.exists(s, "/zombie") {
		f.Errorf("session %d goes on", first)
	}
	awaitData("a change between sessions", func() bool { return f.exists(s, "/a") })
	f.write(store.Delete("/a", 0))
	awaitData("a change in the new session", func() bool { return !f.exists(s, "/a") })
}
