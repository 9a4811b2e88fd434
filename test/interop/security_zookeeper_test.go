//go:build integration

package interop

import (
	"errors"
	"fmt"
	"io"
	"log"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/go-zookeeper/zk"

	"github.com/millrace-broker/millrace/internal/config"
	"github.com/millrace-broker/millrace/internal/security/securitytest"
	"github.com/millrace-broker/millrace/internal/store"
	"github.com/millrace-broker/millrace/internal/store/zookeeper"
	"github.com/millrace-broker/millrace/test/internal/harness"
)

// stranger is a ZooKeeper client without a login.
type stranger struct {
	*zk.Conn
	t *testing.T
}

func connectAsStranger(t *testing.T, ensemble *harness.ZooKeeper) stranger {
	t.Helper()
	conn, _, err := zk.Connect([]string{ensemble.Connect()}, time.Minute, zk.WithLogger(log.New(io.Discard, "", 0)))
	harness.Check(t, err)
	t.Cleanup(conn.Close)
	return stranger{conn, t}
}

func (s stranger) aclOf(path string) (entries []string) {
	s.t.Helper()
	acl, _, err := s.GetACL(path)
	harness.Check(s.t, err)
	for _, entry := range acl {
		entries = append(entries, fmt.Sprint(entry))
	}
	return slices.Sorted(slices.Values(entries))
}

// compareNodeACLs looks, as a stranger, at a cluster of Millrace as broker 1 and Kafka as broker 2.
func compareNodeACLs(t *testing.T, ensemble *harness.SecureZooKeeper) {
	t.Helper()
	stranger := connectAsStranger(t, ensemble.ZooKeeper)
	want := []string{"{1 world anyone}", "{31 sasl kafka}", "{31 x509 CN=kafka}"}
	for _, path := range []string{"/brokers/ids/1", "/brokers/ids/2", "/brokers/topics/orders", "/controller"} {
		if got := stranger.aclOf(path); !slices.Equal(got, want) {
			t.Errorf("%s has the ACL %v, want %v", path, got, want)
		}
	}
	if got := stranger.aclOf("/consumers"); !slices.Equal(got, []string{"{31 world anyone}"}) {
		t.Errorf("/consumers has the ACL %v", got)
	}
	for _, path := range []string{"/config/users", "/config/users/" + harness.BrokerUser, "/config/brokers", "/delegation_token/tokens"} {
		if _, _, err := stranger.Get(path); !errors.Is(err, zk.ErrNoAuth) {
			t.Errorf("a stranger reads %s: %v", path, err)
		}
	}
}

func reachSecuredZooKeeper(t *testing.T, ensemble *harness.SecureZooKeeper) {
	t.Helper()
	wrongLogin := `Client { org.apache.zookeeper.server.auth.DigestLoginModule required username=kafka password=wrong; };`
	kerberos := `Client { com.sun.security.auth.module.Krb5LoginModule required useKeyTab=true; };`
	for want, change := range map[string]harness.Settings{
		"Exported":              {},
		"refuses the login":     {"millrace.jaas.file": securitytest.WriteFile(t, wrongLogin)},
		"Kerberos":              {"millrace.jaas.file": securitytest.WriteFile(t, kerberos)},
		"would not know who":    {"zookeeper.ssl.keystore.location": ""},
		"by unknown authority":  {"zookeeper.ssl.truststore.location": securitytest.NewAuthority(t).TrustStore(securitytest.PEM), "zookeeper.connection.timeout.ms": "5000"},
		store.ErrNoAuth.Error(): {"zookeeper.ssl.keystore.location": ensemble.Authority.Issue("other").KeyStore(securitytest.PEM)},
	} {
		settings := ensemble.Settings()
		maps.Copy(settings, change)
		result := harness.MillraceTool(t, "metadata", "export", securitytest.WriteFile(t, settings.String())).Try()
		if !strings.Contains(result.Stderr, want) || (result.ExitCode == 0) != (len(change) == 0) {
			t.Errorf("with %v: status %d, and no %q in:\n%s", change, result.ExitCode, want, result.Stderr)
		}
	}
	logInAgainAfterACut(t, ensemble)
}

// logInAgainAfterACut has nothing but the login to prove who it is, and a watch to restore.
func logInAgainAfterACut(t *testing.T, ensemble *harness.SecureZooKeeper) {
	t.Helper()
	proxy := harness.StartProxy(t, ensemble.Connect())
	settings, _, err := config.Load(config.Sources{Overrides: []string{
		"zookeeper.connect=" + proxy.Addr() + "/own", "zookeeper.set.acl=true", "zookeeper.session.timeout.ms=60000",
		"millrace.jaas.file=" + harness.ZooKeeperLogin(t),
	}})
	harness.Check(t, err)
	s, err := zookeeper.ConnectAsBroker(t.Context(), settings.ZooKeeper(), nil)
	harness.Check(t, err)
	defer func() { harness.Check(t, s.Close()) }()
	session, changed := s.Session(), make(chan struct{}, 8)
	_, err = s.WatchChildren(t.Context(), "/", func() { changed <- struct{}{} })
	harness.Check(t, err)

	proxy.Cut()
	proxy.Heal()
	harness.Check(t, store.EnsurePath(t.Context(), s, "/after"))
	select {
	case <-changed:
	case <-time.After(harness.Patience):
		t.Error("the watch did not fire")
	}
	if s.Session() != session {
		t.Error("the session did not last")
	}
}
