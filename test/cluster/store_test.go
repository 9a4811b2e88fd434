//go:build integration

package cluster

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/millrace-broker/millrace/internal/store"
	"github.com/millrace-broker/millrace/internal/store/storetest"
	"github.com/millrace-broker/millrace/internal/store/zookeeper"
	"github.com/millrace-broker/millrace/test/internal/harness"
)

// A session that should expire gets the short time-out; one that must not, the long.
const shortSession, longSession = 2 * time.Second, 30 * time.Second

// storeClient is a ZooKeeper store whose failures fail the test.
type storeClient struct {
	*zookeeper.Store
	t      *testing.T
	events chan store.SessionEvent
}

func connectStore(t *testing.T, connect string, session time.Duration) storeClient {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), harness.Patience)
	defer cancel()
	s, err := zookeeper.Connect(ctx, zookeeper.Options{
		Connect: connect, SessionTimeout: session, ConnectTimeout: time.Second, Logger: slog.New(slog.NewTextHandler(t.Output(), nil)),
	})
	harness.Check(t, err)
	t.Cleanup(func() { harness.Check(t, s.Close()) })
	c := storeClient{Store: s, t: t, events: make(chan store.SessionEvent, 100)}
	s.OnSession(func(event store.SessionEvent) { c.events <- event })
	return c
}

func (c storeClient) create(path string, mode store.Mode) {
	c.t.Helper()
	_, err := c.Multi(c.t.Context(), store.Create(path, nil, mode))
	harness.Check(c.t, err)
}

func (c storeClient) exists(path string) bool {
	c.t.Helper()
	_, exists, err := c.Exists(c.t.Context(), path)
	harness.Check(c.t, err)
	return exists
}

func (c storeClient) awaitExistence(path string, want bool) {
	c.t.Helper()
	harness.Eventually(c.t, path, func() error {
		if c.exists(path) != want {
			return fmt.Errorf("exists: %v", !want)
		}
		return nil
	})
}

func (c storeClient) expect(want store.SessionEvent) {
	c.t.Helper()
	if got := receive(c.t, c.events); got != want {
		c.t.Fatalf("session %v, want %v", got, want)
	}
}

func (c storeClient) createLater(path string) <-chan error {
	result := make(chan error, 1)
	go func() {
		_, err := c.Multi(c.t.Context(), store.Create(path, nil, store.Persistent))
		result <- err
	}()
	return result
}

func receive[T any](t *testing.T, c <-chan T) T {
	t.Helper()
	select {
	case value := <-c:
		return value
	case <-time.After(harness.Patience):
		t.Fatal("gave up waiting")
		panic("unreachable")
	}
}

// storeRig is a chroot of its own, reached directly or through a proxy.
type storeRig struct {
	direct  storeClient
	proxy   *harness.Proxy
	server  string
	chroot  string
	proxied string // the connect string
}

func newStoreRig(t *testing.T, zk *harness.ZooKeeper) storeRig {
	t.Helper()
	chroot, proxy := "/"+t.Name(), harness.StartProxy(t, zk.Connect())
	return storeRig{connectStore(t, zk.Connect()+chroot, longSession), proxy, zk.Connect(), chroot, proxy.Addr() + chroot}
}

func TestStoreContract(t *testing.T) {
	zk := harness.StartZooKeeper(t)
	storetest.Run(t, func(t *testing.T) storetest.Backend {
		t.Helper()
		proxies := make(map[store.Store]*harness.Proxy)
		return storetest.Backend{
			Connect: func() store.Store {
				proxy := harness.StartProxy(t, zk.Connect())
				s := connectStore(t, proxy.Addr()+"/"+t.Name(), 3*shortSession)
				proxies[s.Store] = proxy
				s.OnSession(func(store.SessionEvent) { proxy.Heal() })
				return s.Store
			},
			Expire: func(s store.Store) { proxies[s].Cut() },
		}
	})
}

func TestStoreOnABrokenLink(t *testing.T) {
	zk := harness.StartZooKeeper(t)
	for name, scenario := range map[string]func(*testing.T, storeRig){
		"ALostReplyIsReportedAsMaybeApplied":    lostReplyIsMaybeApplied,
		"ALostRequestIsSentAgain":               lostRequestIsSentAgain,
		"AWriteNeverCrossesIntoALaterSession":   writeNeverCrossesSessions,
		"ChangesWhileDisconnectedAreNotified":   changesWhileDisconnectedAreNotified,
		"ACallEndsWithItsContext":               callEndsWithItsContext,
		"ASilentServerDoesNotHideAnotherServer": silentServerIsPassedOver,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			scenario(t, newStoreRig(t, zk))
		})
	}
}

func lostReplyIsMaybeApplied(t *testing.T, rig storeRig) {
	t.Helper()
	s := connectStore(t, rig.proxied, longSession)
	rig.proxy.HoldReplies()
	result := s.createLater("/a")
	rig.direct.awaitExistence("/a", true)
	rig.proxy.Cut()
	rig.proxy.Heal()
	if err := receive(t, result); !errors.Is(err, store.ErrNodeExists) || !errors.Is(err, store.ErrMaybeApplied) {
		t.Errorf("got %v", err)
	}
}

func lostRequestIsSentAgain(t *testing.T, rig storeRig) {
	t.Helper()
	s := connectStore(t, rig.proxied, longSession)
	session := s.Session()
	rig.proxy.BlackHole()
	result := s.createLater("/a")
	if rig.direct.exists("/a") {
		t.Fatal("the write passed the black hole")
	}
	rig.proxy.Cut()
	rig.proxy.Heal()
	if err := receive(t, result); err != nil || s.Session() != session || !s.exists("/a") {
		t.Errorf("got %v in session %d, which was %d", err, s.Session(), session)
	}
}

func writeNeverCrossesSessions(t *testing.T, rig storeRig) {
	t.Helper()
	s := connectStore(t, rig.proxied, shortSession)
	s.create("/ephemeral", store.Ephemeral)
	rig.proxy.BlackHole()
	result := s.createLater("/zombie")
	s.expect(store.Expired) // with no word from a server
	if err := receive(t, result); !errors.Is(err, store.ErrSessionExpired) {
		t.Errorf("got %v", err)
	}
	rig.direct.awaitExistence("/ephemeral", false)
	rig.proxy.Heal()
	s.expect(store.Established)
	if s.exists("/zombie") {
		t.Error("the write was applied after its session had expired")
	}
}

func changesWhileDisconnectedAreNotified(t *testing.T, rig storeRig) {
	t.Helper()
	s := connectStore(t, rig.proxied, longSession)
	ctx, cancel := context.WithCancel(t.Context())
	var reader sync.WaitGroup
	defer reader.Wait()
	defer cancel()
	reader.Go(func() { // its replies race with the restoring of the watches
		for ctx.Err() == nil {
			s.GetEach(ctx, []string{"/", "/", "/"})
		}
	})
	for round := range 20 {
		parent, notified := fmt.Sprint("/p", round), make(chan struct{}, 10)
		s.create(parent, store.Persistent)
		_, err := s.WatchChildren(ctx, parent, func() { notified <- struct{}{} })
		harness.Check(t, err)
		rig.proxy.Cut()
		rig.direct.create(parent+"/child", store.Persistent)
		rig.proxy.Heal()
		receive(t, notified)
	}
}

func callEndsWithItsContext(t *testing.T, rig storeRig) {
	t.Helper()
	s := connectStore(t, rig.proxied, longSession)
	rig.proxy.HoldReplies()
	ctx, cancel := context.WithCancel(t.Context())
	result := make(chan error, 1)
	go func() {
		_, err := s.Multi(ctx, store.Create("/a", nil, store.Persistent))
		result <- err
	}()
	rig.direct.awaitExistence("/a", true)
	cancel()
	if err := receive(t, result); !errors.Is(err, context.Canceled) || !errors.Is(err, store.ErrMaybeApplied) {
		t.Errorf("got %v", err)
	}
}

func silentServerIsPassedOver(t *testing.T, rig storeRig) {
	t.Helper()
	rig.proxy.BlackHole()
	byName := strings.Replace(rig.server, "127.0.0.1", "localhost", 1)
	connect := strings.Join([]string{rig.proxy.Addr(), rig.proxy.Addr(), harness.FreeAddr(t), byName}, ",") + rig.chroot
	for i := range 3 { // the servers are tried in a random order
		path := fmt.Sprint("/", i)
		connectStore(t, connect, longSession).create(path, store.Persistent)
		rig.direct.awaitExistence(path, true)
	}
}

func TestStoreGivesUpOnAWriteThatTheServerFindsTooLarge(t *testing.T) {
	t.Parallel()
	s := connectStore(t, harness.StartEnsemble(t, 1, "-Djute.maxbuffer=100000").Connect(), longSession)
	_, err := s.Multi(t.Context(), store.Create("/big", make([]byte, 200_000), store.Persistent))
	if !errors.Is(err, store.ErrTooLarge) || s.exists("/big") || len(s.events) > 0 {
		t.Errorf("got %v and %d session events", err, len(s.events))
	}
}

func TestStoreOutlastsAnOutage(t *testing.T) {
	zk := harness.StartZooKeeper(t)
	patient, hasty := connectStore(t, zk.Connect(), longSession), connectStore(t, zk.Connect(), shortSession)
	patient.create("/patient", store.Ephemeral)
	hasty.create("/hasty", store.Ephemeral)
	zk.Kill()

	latecomer := make(chan error, 1)
	go func() {
		s, err := zookeeper.Connect(t.Context(), zookeeper.Options{Connect: zk.Connect()})
		if err == nil {
			err = s.Close()
		}
		latecomer <- err
	}()
	hasty.expect(store.Expired)
	zk.Start()

	harness.Check(t, receive(t, latecomer))
	hasty.expect(store.Established)
	hasty.create("/hasty", store.Ephemeral) // the old session's node is out of the way
	if !patient.exists("/patient") || len(patient.events) > 0 {
		t.Error("a session that had time to spare was lost")
	}
}

func TestStoreMovesItsSessionToAnotherServer(t *testing.T) {
	t.Parallel()
	zk := harness.StartEnsemble(t, 3)
	s := connectStore(t, zk.Connect(), longSession)
	s.create("/ephemeral", store.Ephemeral)
	for i, server := range zk.Servers {
		server.Kill()
		if err := receive(t, s.createLater(fmt.Sprint("/without", i))); err != nil && !errors.Is(err, store.ErrMaybeApplied) {
			t.Fatal(err)
		}
		if !s.exists(fmt.Sprint("/without", i)) || !s.exists("/ephemeral") || len(s.events) > 0 {
			t.Fatalf("the session or a write was lost with server %d", i)
		}
		zk.Start()
	}
}
