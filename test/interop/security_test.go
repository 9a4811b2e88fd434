//go:build integration

package interop

import (
	"context"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/asn1"
	"encoding/base64"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/sasl/scram"

	"github.com/millrace-broker/millrace/internal/security/securitytest"
	"github.com/millrace-broker/millrace/test/internal/harness"
)

const delegationTokenCommand = "org.apache.kafka.tools.DelegationTokenCommand"

// securedBroker is a broker with the addresses of its secured listeners.
type securedBroker struct {
	*harness.Broker
	addrs     map[string]string
	authority *securitytest.Authority
}

// startSecuredCluster also makes the brokers' own user, before any of them runs.
func startSecuredCluster(t *testing.T, zk *harness.SecureZooKeeper, programs ...harness.Program) (brokers []securedBroker) {
	t.Helper()
	for i, program := range programs {
		b := harness.NewBroker(t, program, harness.Settings{
			"broker.id": fmt.Sprint(i + 1), "listener.name.brokers.scram-sha-512.connections.max.reauth.ms": "10000",
		})
		brokers = append(brokers, securedBroker{b, b.Secure(zk), zk.Authority})
	}
	brokers[0].CreateBrokerUser()
	for _, b := range brokers {
		b.Start()
	}
	return brokers
}

func TestASecuredClusterOfMillraceAndKafka(t *testing.T) {
	t.Parallel()
	zk := harness.StartSecureZooKeeper(t)
	brokers := startSecuredCluster(t, zk, harness.Millrace, harness.Kafka)
	millrace, kafka := brokers[0], brokers[1]
	millrace.CreateTopic("orders", 2, 2, harness.Settings{"min.insync.replicas": "2"})

	t.Run("each follows the other", func(t *testing.T) { writeToBothPartitions(t, millrace) })
	t.Run("principals are printed alike", func(t *testing.T) { comparePrincipals(t, millrace, kafka) })
	t.Run("each takes the other's tokens", func(t *testing.T) {
		logInWithToken(t, millrace.issueToken(t, zk.Authority.Issue("tom")), kafka)
		logInWithToken(t, kafka.issueToken(t, zk.Authority.Issue("tom")), millrace)
		logInWithToken(t, millrace.issueTokenForPassword(t), kafka) // its znode has a key of ours
	})
	t.Run("nodes are protected alike", func(t *testing.T) { compareNodeACLs(t, zk) })
	t.Run("Kafka controls Millrace", func(t *testing.T) {
		millrace.Stop()
		millrace.Start()
		writeToBothPartitions(t, millrace)
	})
	t.Run("kcat", func(t *testing.T) { logInWithKcat(t, millrace) })
	t.Run("Kafka's tools", func(t *testing.T) { manageTokensWithKafkasTools(t, millrace) })
	t.Run("ZooKeeper", func(t *testing.T) { reachSecuredZooKeeper(t, zk) })
}

func writeToBothPartitions(t *testing.T, b securedBroker) {
	t.Helper()
	login := scram.Auth{User: harness.BrokerUser, Pass: harness.UserPassword}.AsSha256Mechanism()
	client := harness.NewClient(t, []string{b.addrs[harness.SASLListener]},
		kgo.DialTLSConfig(b.authority.Client()), kgo.SASL(login), kgo.RecordPartitioner(kgo.ManualPartitioner()))
	ctx, cancel := context.WithTimeout(t.Context(), harness.Patience)
	defer cancel()
	harness.Check(t, client.ProduceSync(ctx, &kgo.Record{Topic: "orders"}, &kgo.Record{Topic: "orders", Partition: 1}).FirstErr())
}

// issueToken asks b itself, whose answer names the principal that it makes of the certificate.
func (b securedBroker) issueToken(t *testing.T, own securitytest.Identity) *kmsg.CreateDelegationTokenResponse {
	t.Helper()
	return createToken(t, harness.NewClient(t, []string{b.addrs[harness.TLSListener]}, kgo.DialTLSConfig(b.authority.Client(own))))
}

func (b securedBroker) issueTokenForPassword(t *testing.T) *kmsg.CreateDelegationTokenResponse {
	t.Helper()
	login := scram.Auth{User: harness.BrokerUser, Pass: harness.UserPassword}.AsSha256Mechanism()
	return createToken(t, harness.NewClient(t, []string{b.addrs[harness.SASLListener]}, kgo.DialTLSConfig(b.authority.Client()), kgo.SASL(login)))
}

func createToken(t *testing.T, client *kgo.Client) *kmsg.CreateDelegationTokenResponse {
	t.Helper()
	token, err := kmsg.NewPtrCreateDelegationTokenRequest().RequestWith(t.Context(), client.SeedBrokers()[0])
	harness.Check(t, err)
	harness.Check(t, kerr.ErrorForCode(token.ErrorCode))
	return token
}

func comparePrincipals(t *testing.T, millrace, kafka securedBroker) {
	t.Helper()
	one := func(tag int, text string, oid ...int) pkix.RelativeDistinguishedNameSET {
		return pkix.RelativeDistinguishedNameSET{{Type: oid, Value: asn1.RawValue{Tag: tag, Bytes: []byte(text)}}}
	}
	named := func(last int, text string) pkix.RelativeDistinguishedNameSET {
		return one(asn1.TagUTF8String, text, 2, 5, 4, last)
	}
	const cn, serial, country, locality, state, street, o, ou, title = 3, 5, 6, 7, 8, 9, 10, 11, 12
	for _, subject := range []pkix.RDNSequence{
		{named(cn, "only")},
		{named(cn, "first"), named(o, "Acme"), named(ou, "a"), named(ou, "b"), named(country, "DE")},
		{named(state, "s"), named(locality, "l"), named(street, "1 Main St"), named(serial, "42"), named(title, "Dr")},
		{named(o, `Acme, Inc. "x" <y>; a+b=c \ d#e`), named(cn, "#hash")},
		{named(ou, "  padded  "), named(cn, "line\nbreak\ttab")},
		{named(cn, "Zoë 東京")},
		{slices.Concat(named(ou, "both"), named(cn, "together"))},
		{one(asn1.TagIA5String, "org", 0, 9, 2342, 19200300, 100, 1, 25), one(asn1.TagUTF8String, "u1", 0, 9, 2342, 19200300, 100, 1, 1)},
		{named(cn, "mail"), one(asn1.TagIA5String, "a@example.com", 1, 2, 840, 113549, 1, 9, 1)},
		{one(asn1.TagBMPString, "\x00b\x00m\x00p", 2, 5, 4, cn)},
		{one(asn1.TagT61String, "caf\xe9", 2, 5, 4, cn)},
	} {
		raw, err := asn1.Marshal(subject)
		harness.Check(t, err)
		own := millrace.authority.Sign(x509.Certificate{RawSubject: raw})
		if got, want := millrace.issueToken(t, own).PrincipalName, kafka.issueToken(t, own).PrincipalName; got != want {
			t.Errorf("Millrace makes %q of what Kafka makes %q", got, want)
		}
	}
}

func logInWithToken(t *testing.T, token *kmsg.CreateDelegationTokenResponse, other securedBroker) {
	t.Helper()
	login := scram.Auth{User: token.TokenID, Pass: base64.StdEncoding.EncodeToString(token.HMAC), IsToken: true}
	client := harness.NewClient(t, []string{other.addrs[harness.SASLListener]}, kgo.DialTLSConfig(other.authority.Client()), kgo.SASL(login.AsSha512Mechanism()))
	harness.Eventually(t, "the other broker to take the token", func() error {
		_, err := kmsg.NewPtrMetadataRequest().RequestWith(t.Context(), client.SeedBrokers()[0])
		return err
	})
}

func logInWithKcat(t *testing.T, b securedBroker) {
	t.Helper()
	b.CreateTopic("from-kcat", 1, 1, nil)
	kcat := func(listener string, settings []string, args ...string) *harness.Command {
		args = append(args, "-b", b.addrs[listener], "-X", "security.protocol="+listener, "-X", "ssl.ca.location="+b.authority.TrustStore(securitytest.PEM))
		for _, setting := range settings {
			args = append(args, "-X", setting)
		}
		return harness.Kcat(t, args...)
	}
	for mechanism, user := range map[string]string{"PLAIN": harness.PlainUser, "SCRAM-SHA-256": harness.BrokerUser, "SCRAM-SHA-512": harness.BrokerUser} {
		login := []string{"sasl.mechanism=" + mechanism, "sasl.username=" + user, "sasl.password=" + harness.UserPassword}
		produce := kcat(harness.SASLListener, login, "-P", "-t", "from-kcat")
		produce.Stdin = strings.NewReader(mechanism + "\n")
		produce.Must()
	}
	own := b.authority.Issue("kcat").KeyStore(securitytest.PEM)
	got := strings.Fields(kcat(harness.TLSListener, []string{"ssl.key.location=" + own, "ssl.certificate.location=" + own}, "-C", "-e", "-t", "from-kcat").Must())
	if slices.Sort(got); !slices.Equal(got, []string{"PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"}) {
		t.Errorf("read %q", got)
	}
}

// javaClient returns the path of a Java client's settings. Without a JAAS module it logs in with its certificate.
func (b securedBroker) javaClient(t *testing.T, mechanism, module string) (addr, path string) {
	t.Helper()
	listener, settings := harness.TLSListener, harness.JavaClientTLS(b.authority, b.authority.Issue("java"))
	if module != "" {
		listener = harness.SASLListener
		maps.Copy(settings, harness.Settings{"sasl.mechanism": mechanism, "sasl.jaas.config": module + ";"})
	}
	settings["security.protocol"] = listener
	return b.addrs[listener], securitytest.WriteFile(t, settings.String())
}

// manageTokensWithKafkasTools takes each step with another way to log in.
func manageTokensWithKafkasTools(t *testing.T, b securedBroker) {
	t.Helper()
	tool := func(class, mechanism, module string, args ...string) *harness.Command {
		addr, path := b.javaClient(t, mechanism, module)
		return harness.KafkaTool(t, class, append(args, "--bootstrap-server", addr, "--command-config", path)...)
	}
	tokens := func(mechanism, user string, args ...string) string {
		return tool(delegationTokenCommand, mechanism, harness.JAASModule(mechanism, user, harness.UserPassword), args...).Must()
	}
	tool(harness.ConfigCommand, "", "", "--alter", "--user", "sam", "--add-config", "SCRAM-SHA-256=[password="+harness.UserPassword+"]").Must()
	created := tokens("PLAIN", harness.PlainUser,
		"--create", "--max-life-time-period", "-1", "--renewer-principal", "User:sam", "--renewer-principal", "User:"+harness.BrokerUser)
	row := regexp.MustCompile(`(\S{22})\s+(\S{88})\s+User:` + harness.PlainUser).FindStringSubmatch(created)
	if row == nil {
		t.Fatalf("no token in:\n%s", created)
	}
	id, hmac := row[1], row[2]
	withToken := harness.JAASModule("SCRAM-SHA-256", id, hmac) + " tokenauth=true"
	if out := tokens("SCRAM-SHA-256", "sam", "--renew", "--renew-time-period", "600000", "--hmac", hmac); !strings.Contains(out, "New expiry date") {
		t.Errorf("renewing printed:\n%s", out)
	}
	if out := tool(delegationTokenCommand, "", "", "--describe", "--owner-principal", "User:"+harness.PlainUser).Must(); !strings.Contains(out, id) {
		t.Errorf("describing printed:\n%s", out)
	}
	if out := tool(harness.TopicCommand, "SCRAM-SHA-256", withToken, "--list").Must(); !strings.Contains(out, "orders") {
		t.Errorf("listing topics with the token printed:\n%s", out)
	}
	tokens("SCRAM-SHA-512", harness.BrokerUser, "--expire", "--expiry-time-period", "-1", "--hmac", hmac)
	harness.Eventually(t, "the token to be refused", func() error {
		if result := tool(harness.TopicCommand, "SCRAM-SHA-256", withToken, "--list").Try(); !strings.Contains(result.Stdout+result.Stderr, "SaslAuthenticationException") {
			return fmt.Errorf("%+v", result)
		}
		return nil
	})
}
