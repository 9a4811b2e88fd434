package node

import (
	"context"
	"errors"
	"net"
	"net/http"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/millrace-broker/millrace/internal/config"
	"github.com/millrace-broker/millrace/internal/store"
	"github.com/millrace-broker/millrace/internal/store/embedded"
	"github.com/millrace-broker/millrace/internal/store/znode"
)

// slowStore holds back the first look at one node.
type slowStore struct {
	store.Store
	path string
	hold func()
}

func (s slowStore) Get(ctx context.Context, path string) ([]byte, store.Stat, error) {
	if path == s.path {
		s.hold()
	}
	return s.Store.Get(ctx, path)
}

func (s slowStore) Exists(ctx context.Context, path string) (store.Stat, bool, error) {
	if path == s.path {
		s.hold()
	}
	return s.Store.Exists(ctx, path)
}

func TestAStartingBrokerHoldsItsPortButRefusesConnections(t *testing.T) {
	for step, path := range map[string]string{"the store": "/cluster/id", "its old registration": znode.BrokerPath(1)} {
		t.Run("while it waits for "+step, func(t *testing.T) {
			earlier := startBroker(t, withHTTP)
			address, httpAddress := earlier.Addr(), earlier.HTTPAddr()
			ask[*kmsg.MetadataResponse](t, earlier.connect(), 12, kmsg.NewPtrMetadataRequest())
			earlier.stop() // which leaves that connection lingering on the port

			held := false
			whileHeld := sync.OnceFunc(func() {
				held = true
				wantStarting(t, address, httpAddress)
			})
			tree := embedded.InMemory()
			defer func() { must(t, tree.Close()) }()
			b, err := Start(t.Context(), Options{
				Store: slowStore{tree.Connect(), path, whileHeld},
				Sources: config.Sources{Overrides: []string{
					"broker.id=1", "zookeeper.connect=127.0.0.1:1", "log.dirs=" + t.TempDir(),
					"listeners=PLAINTEXT://" + address, "millrace.http.listener=" + httpAddress,
				}},
			})
			must(t, err)
			defer func() { must(t, b.Close()) }()
			wantEqual(t, "the start was held", held, true)
			served := &testBroker{Broker: b, t: t}
			wantEqual(t, "brokers", len(ask[*kmsg.MetadataResponse](t, served.connect(), 12, kmsg.NewPtrMetadataRequest()).Brokers), 1)
		})
	}
}

func wantStarting(t *testing.T, address, httpAddress string) {
	t.Helper()
	if conn, err := net.Dial("tcp", address); !errors.Is(err, syscall.ECONNREFUSED) {
		t.Errorf("connecting gave %v, want a refusal", err)
		must(t, conn.Close())
	}
	rival := newBroker(t, "listeners=PLAINTEXT://"+address)
	if err := rival.tryStart(); !errors.Is(err, syscall.EADDRINUSE) || strings.Contains(rival.logged.String(), "loaded logs") {
		t.Errorf("a second broker on the port got %v, want an error before it loads its logs", err)
	}
	client := http.Client{Transport: &http.Transport{DisableKeepAlives: true}}
	for route, want := range map[string]int{"/healthz": http.StatusOK, "/readyz": http.StatusServiceUnavailable} {
		resp, err := client.Get("http://" + httpAddress + route)
		must(t, err)
		must(t, resp.Body.Close())
		wantEqual(t, route, resp.StatusCode, want)
	}
}
