package quorum

import (
	"context"
	"crypto/x509"
	"encoding/pem"
	"net"
	"os"
	"strings"
	"testing"

	"github.com/millrace-broker/millrace/internal/quorum"
	"github.com/millrace-broker/millrace/internal/security/securitytest"
	"github.com/millrace-broker/millrace/internal/store"
	"github.com/millrace-broker/millrace/test/internal/harness"
)

// admitted tries every kind of connection, all of which must fare alike.
func (v *voter) admitted(changes harness.Settings) bool {
	v.t.Helper()
	var refusals []error
	purposes := []quorum.Purpose{quorum.ForStore, quorum.ForCall, quorum.ForPresence}
	for _, purpose := range purposes {
		if conn, err := v.visitor(changes).Dial(v.t.Context(), v.addr, purpose); err != nil {
			refusals = append(refusals, err)
		} else {
			harness.Check(v.t, conn.Close())
		}
	}
	if v.t.Log(refusals); len(refusals)%len(purposes) != 0 {
		v.t.Fatal("only some connections were refused")
	}
	return refusals == nil
}

func TestOnlyAHolderOfTheSecretIsAdmitted(t *testing.T) {
	t.Parallel()
	const key = "millrace.quorum.secret.file"
	secret, next, wrong := strings.Repeat("a", 32), strings.Repeat("b", 32), strings.Repeat("c", 32)
	v := form(newVoters(t, 3, harness.Settings{key: securitytest.WriteFile(t, secret+"\n"+next+"\n")})...)[0]
	v.create("/formed")
	for text, want := range map[string]bool{
		secret: true, "\ufeff " + secret + " \r\n\r\n": true, next + "\n" + secret: true, wrong: false, wrong + "\n" + secret: false,
		strings.Repeat("#", 40) + "\n# until March\n" + secret: true,
	} {
		if got := v.admitted(harness.Settings{key: securitytest.WriteFile(t, text)}); got != want {
			t.Errorf("with %q: admitted is %v", text, got)
		}
	}
	if v.admitted(harness.Settings{key: ""}) {
		t.Error("a peer without TLS was admitted")
	}
}

func TestAnEmptySubjectIsNotTheVotersOwn(t *testing.T) {
	t.Parallel()
	authority := securitytest.NewAuthority(t)
	nameless := func() string {
		return authority.Sign(x509.Certificate{IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)}}).KeyStore(securitytest.PEM)
	}
	v := form(newVoters(t, 1, harness.Settings{
		"listener.security.protocol.map": "CONTROLLER:SSL", "ssl.keystore.type": "PEM", "ssl.truststore.type": "PEM",
		"ssl.truststore.location": authority.TrustStore(securitytest.PEM), "ssl.keystore.location": nameless(),
	})...)[0]
	v.create("/formed")
	if v.admitted(harness.Settings{"ssl.keystore.location": nameless()}) {
		t.Error("a client without a subject was admitted")
	}
}

func TestOnlyANodesCertificateIsAdmitted(t *testing.T) {
	t.Parallel()
	authority := securitytest.NewAuthority(t)
	as := func(who securitytest.Identity) harness.Settings {
		return harness.Settings{"ssl.keystore.location": who.KeyStore(securitytest.PEM)}
	}
	voters := newVoters(t, 3, harness.Settings{
		"listener.security.protocol.map": "CONTROLLER:SSL", "ssl.keystore.type": "PEM", "ssl.truststore.type": "PEM",
		"ssl.truststore.location": authority.TrustStore(securitytest.PEM), "super.users": "User:CN=1;User:CN=2;User:CN=3",
		"authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer", "allow.everyone.if.no.acl.found": "true",
	})
	for _, v := range voters {
		v.settings["ssl.keystore.location"] = authority.Issue(v.settings["node.id"]).KeyStore(securitytest.PEM)
	}
	v := form(voters...)[0]
	v.create("/formed")
	other := securitytest.NewAuthority(t)
	stranger, trusted := as(other.Issue("2")), ""
	for _, a := range []*securitytest.Authority{authority, other} {
		trusted += string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: a.Certificate.Raw}))
	}
	stranger["ssl.truststore.location"] = securitytest.WriteFile(t, trusted)
	if v.admitted(as(authority.Issue("client"))) || v.admitted(stranger) || !v.admitted(as(authority.Issue("2"))) {
		t.Error("a super user must be admitted, and neither an ordinary client nor another authority's certificate")
	}

	const acls = `{"version":1,"acls":[
		{"principal":"User:CN=broker","permissionType":"Allow","operation":"ClusterAction","host":"*"},
		{"principal":"User:CN=client","permissionType":"Allow","operation":"Alter","host":"*"},
		{"principal":"User:CN=elsewhere","permissionType":"Allow","operation":"All","host":"192.0.2.1"},
		{"principal":"User:CN=retired","permissionType":"Allow","operation":"All","host":"*"},
		{"principal":"User:CN=retired","permissionType":"Deny","operation":"ClusterAction","host":"127.0.0.1"}]}`
	v.within(func(ctx context.Context, s store.Store) error {
		_, err := s.Multi(ctx, store.Create("/kafka-acl", nil, store.Persistent), store.Create("/kafka-acl/Cluster", nil, store.Persistent),
			store.Create("/kafka-acl/Cluster/kafka-cluster", []byte(acls), store.Persistent))
		return err
	})
	for name, want := range map[string]bool{"broker": true, "client": false, "elsewhere": false, "retired": false} {
		if got := v.admitted(as(authority.Issue(name))); got != want {
			t.Errorf("%s: admitted is %v", name, got)
		}
	}
}

func TestTheQuorumsFilesAreItsOwnersAlone(t *testing.T) {
	t.Parallel()
	v := form(newVoters(t, 1, nil)...)[0]
	info, err := os.Stat(string(quorum.DirOf(v.load(nil).Quorum())))
	if err != nil || info.Mode().Perm() != 0o700 {
		t.Errorf("got %v, %v", info, err)
	}
}
