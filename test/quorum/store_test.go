package quorum

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"net"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/millrace-broker/millrace/internal/quorum"
	"github.com/millrace-broker/millrace/internal/store"
	"github.com/millrace-broker/millrace/internal/store/etcd"
	"github.com/millrace-broker/millrace/internal/store/storetest"
	"github.com/millrace-broker/millrace/test/internal/harness"
)

type dialFunc = func(context.Context) (net.Conn, error)

func (v *voter) dial() dialFunc {
	visitor := v.visitor(nil)
	return func(ctx context.Context) (net.Conn, error) { return visitor.Dial(ctx, v.addr, quorum.ForStore) }
}

func connect(t *testing.T, dial dialFunc, life string) *etcd.Store {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), harness.Patience)
	defer cancel()
	s, err := etcd.Connect(ctx, etcd.Options{Dial: dial, SessionTimeout: time.Minute, Holder: etcd.Holder{Life: life}})
	harness.Check(t, err)
	t.Cleanup(func() { harness.Check(t, s.Close()) })
	return s
}

func write(t *testing.T, s store.Store, ops ...store.Op) {
	t.Helper()
	_, err := s.Multi(t.Context(), ops...)
	harness.Check(t, err)
}

func exists(t *testing.T, s store.Store, path string) bool {
	t.Helper()
	_, found, err := s.Exists(t.Context(), path)
	harness.Check(t, err)
	return found
}

// Each client of a clause is with another voter.
func TestStoreContract(t *testing.T) {
	t.Parallel()
	voters, turn := form(newVoters(t, 3, nil)...), 0
	janitor := connect(t, voters[0].dial(), "")
	storetest.Run(t, func(t *testing.T) storetest.Backend {
		t.Helper()
		left, err := store.ReadTree(t.Context(), janitor, "/")
		harness.Check(t, err)
		slices.SortFunc(left, func(a, b store.Entry) int { return len(b.Path) - len(a.Path) })
		for some := range slices.Chunk(left, 500) {
			var deletions []store.Op
			for _, entry := range some {
				if entry.Path != "/" {
					deletions = append(deletions, store.Delete(entry.Path, store.AnyVersion))
				}
			}
			if deletions != nil {
				write(t, janitor, deletions...)
			}
		}
		lives := map[store.Store]string{}
		return storetest.Backend{
			Connect: func() store.Store {
				turn++
				life := rand.Text()
				s := connect(t, voters[turn%len(voters)].dial(), life)
				lives[s] = life
				return s
			},
			Expire: func(s store.Store) {
				if err := janitor.EndSessionsOf(t.Context(), lives[s]); err != nil {
					t.Error(err)
				}
			},
		}
	})
}

// snare breaks a store's connection just as it commits the bait. It keeps the commit, and the store away until it is opened.
type snare struct {
	dial   dialFunc
	sprung atomic.Bool
	caught chan func() // delivers the commit
	open   chan struct{}
}

var bait = []byte("the bait")

func newSnare(dial dialFunc) *snare {
	return &snare{dial: dial, caught: make(chan func(), 1), open: make(chan struct{})}
}

func (s *snare) connect(ctx context.Context) (net.Conn, error) {
	if s.sprung.Load() {
		<-s.open
		return s.dial(ctx)
	}
	server, err := s.dial(ctx)
	if err != nil {
		return nil, err
	}
	near, far := net.Pipe()
	go func() { _, _ = io.Copy(far, server) }() // The link breaks on purpose.
	go func() {
		for buffer := make([]byte, 64<<10); ; {
			n, err := far.Read(buffer)
			if err != nil {
				return
			}
			deliver := func() { _, _ = server.Write(buffer[:n]) }
			if bytes.Contains(buffer[:n], bait) {
				s.sprung.Store(true)
				_ = far.Close()
				s.caught <- deliver
				return
			}
			deliver()
		}
	}()
	return near, nil
}

func createLater(ctx context.Context, s store.Store, path string) <-chan error {
	result := make(chan error, 1)
	go func() {
		_, err := s.Multi(ctx, store.Create(path, bait, store.Persistent))
		result <- err
	}()
	return result
}

func TestStoreOnABrokenLink(t *testing.T) {
	t.Parallel()
	v := form(newVoters(t, 1, nil)...)[0]
	direct := connect(t, v.dial(), "")
	t.Run("ALostReplyIsReportedAsMaybeApplied", func(t *testing.T) {
		trap, notified := newSnare(v.dial()), make(chan struct{}, 10)
		s := connect(t, trap.connect, "")
		_, err := s.WatchData(t.Context(), "/lost", func() { notified <- struct{}{} })
		harness.Check(t, err)
		result := createLater(t.Context(), s, "/lost")
		(<-trap.caught)()
		harness.Eventually(t, "the commit", func() error { _, _, err := direct.Get(t.Context(), "/lost"); return err })
		close(trap.open)
		if err := <-result; !errors.Is(err, store.ErrNodeExists) || !errors.Is(err, store.ErrMaybeApplied) {
			t.Errorf("got %v", err)
		}
		<-notified // of what changed while it was away
	})
	t.Run("ACommitThatArrivesAfterItsRetryIsVoid", func(t *testing.T) {
		trap := newSnare(v.dial())
		close(trap.open)
		harness.Check(t, <-createLater(t.Context(), connect(t, trap.connect, ""), "/late"))
		write(t, direct, store.Delete("/late", store.AnyVersion))
		(<-trap.caught)()
		for i := range 20 {
			if write(t, direct, store.Create(fmt.Sprint("/after-", i), nil, store.Persistent)); exists(t, direct, "/late") {
				t.Fatal("it was applied a second time")
			}
		}
	})
	t.Run("AWriteNeverCrossesIntoALaterSession", func(t *testing.T) {
		trap := newSnare(v.dial())
		result := createLater(t.Context(), connect(t, trap.connect, "zombie"), "/zombie")
		deliver := <-trap.caught
		harness.Check(t, direct.EndSessionsOf(t.Context(), "zombie"))
		deliver()
		close(trap.open)
		if err := <-result; !errors.Is(err, store.ErrSessionExpired) || exists(t, direct, "/zombie") {
			t.Errorf("got %v", err)
		}
	})
}

func TestASessionOutlivesEachVoter(t *testing.T) {
	t.Parallel()
	voters := form(newVoters(t, 3, nil)...)
	visitor := voters[0].visitor(nil)
	s, err := visitor.Connect(t.Context(), visitor.Look(t.Context()))
	harness.Check(t, err)
	defer func() { harness.Check(t, s.Close()) }()
	write(t, s, store.Create("/ephemeral", nil, store.Ephemeral))
	for i, v := range voters {
		v.stop()
		path := fmt.Sprint("/without-", i)
		if err := <-createLater(t.Context(), s, path); err != nil && !errors.Is(err, store.ErrMaybeApplied) {
			t.Fatal(err)
		}
		if !exists(t, s, path) || !exists(t, s, "/ephemeral") {
			t.Fatalf("the session or a write was lost with voter %d", i+1)
		}
		form(v)
	}
}
