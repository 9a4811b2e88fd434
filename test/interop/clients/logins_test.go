//go:build integration

package clients

import (
	"flag"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sasl/oauth"

	"github.com/millrace-broker/millrace/internal/security/oauth/oauthtest"
	"github.com/millrace-broker/millrace/test/internal/harness"
)

var onKafka = flag.Bool("kafka", false, "have the clients log in to Apache Kafka, to check the tests themselves")

// logins is a broker that lets nobody but [harness.PlainUser] at its topics through its SASL listeners.
type logins struct {
	broker   *harness.Broker
	realm    *harness.Realm
	provider harness.Provider
	// addr offers both mechanisms, and strimziAddr OAUTHBEARER under Strimzi's names.
	addr, strimziAddr string
}

func startLogins(t *testing.T) logins {
	t.Helper()
	l := logins{realm: harness.StartRealm(t), provider: harness.StartProvider(t)}
	l.broker = harness.NewBroker(t, harness.Millrace, harness.Settings{
		"authorizer.class.name": "kafka.security.authorizer.AclAuthorizer",
		"super.users":           "User:ANONYMOUS;User:" + harness.PlainUser,

		"group.initial.rebalance.delay.ms": "0",
		"offsets.topic.num.partitions":     "1",
		"offsets.topic.replication.factor": "1",
	})
	l.addr = l.broker.Offer("BOTH", l.realm.Login(), l.provider.Login())
	strimzi := l.provider.StrimziLogin()
	if *onKafka {
		l.broker.Program, l.broker.Settings["zookeeper.connect"] = harness.Kafka, harness.StartZooKeeper(t).Connect()
		strimzi = l.provider.Login() // it lacks Strimzi's jars
	}
	l.strimziAddr = l.broker.Offer("STRIMZI", strimzi)
	l.broker.Start()
	return l
}

func TestLogins(t *testing.T) {
	l := startLogins(t)
	releases := []harness.Release{harness.Release3, harness.Release4}
	for _, release := range releases {
		t.Run("java-"+release.Version+"-gssapi", func(t *testing.T) {
			t.Parallel()
			writeAndRead(t, l.newTopic(t), startJava(t, release, l.addr, l.realm.Login()))
		})
	}
	t.Run("franz-go-gssapi", func(t *testing.T) {
		t.Parallel()
		command := append(goDriver(t, "franz-kerberos"), l.addr, l.realm.Config, l.realm.UserKeytab, harness.PlainUser)
		writeAndRead(t, l.newTopic(t), harness.StartDialogue(t, command...))
	})
	t.Run("kcat-gssapi", func(t *testing.T) {
		t.Parallel()
		l.writeAndReadWithKcat(t, l.newTopic(t))
	})
	for spelling, addr := range map[string]string{"oauthbearer": l.addr, "strimzi": l.strimziAddr} {
		for _, release := range releases {
			t.Run("java-"+release.Version+"-"+spelling, func(t *testing.T) {
				t.Parallel()
				topic, java := l.newTopic(t), startJava(t, release, addr, l.briefTokens(t))
				writeAndRead(t, topic, java)
				outliveAToken(t, topic, java)
			})
		}
		t.Run("confluent-kafka-"+spelling, func(t *testing.T) {
			t.Parallel()
			writeAndRead(t, l.newTopic(t), l.startConfluent(t, addr))
		})
		t.Run("franz-go-"+spelling, func(t *testing.T) {
			t.Parallel()
			login := oauth.Auth{Token: l.provider.Sign(harness.PlainUser)}.AsMechanism()
			writeAndRead(t, l.newTopic(t), franzDriver{addr, []kgo.Opt{kgo.SASL(login)}})
		})
	}
}

// newTopic creates one that is named after the test.
func (l logins) newTopic(t *testing.T) string {
	t.Helper()
	topic := path.Base(t.Name())
	franzDriver{addr: l.broker.Addr()}.Ask(t, "create", topic, fmt.Sprint(partitions))
	return topic
}

func writeAndRead(t *testing.T, topic string, d driver) {
	t.Helper()
	s := &story{t: t, driver: d, topic: topic}
	s.produce("none")
	s.want(s.unread, "consume", topic, topic, fmt.Sprint(len(s.unread)))
}

func asArguments(settings harness.Settings) (arguments []string) {
	for key, value := range settings {
		arguments = append(arguments, key+"="+value)
	}
	return arguments
}

func startJava(t *testing.T, release harness.Release, addr string, login harness.Login) driver {
	t.Helper()
	command := slices.Concat(javaDriver(t, release), []string{addr}, asArguments(login.ClientSettings()))
	return harness.StartDialogue(t, harness.WithJavaOptions(login.JavaOptions, command...)...)
}

const briefLifetime = 4 * time.Second

// briefTokens has a Java client get tokens that last briefLifetime, and renew them halfway.
func (l logins) briefTokens(t *testing.T) harness.Login {
	t.Helper()
	issuer := harness.StartProvider(t)
	issuer.RotateTo(l.provider.Key())
	issuer.SetLifetime(briefLifetime)
	login := issuer.Login()
	maps.Copy(login.Client, harness.Settings{
		"sasl.login.refresh.window.factor": "0.5", "sasl.login.refresh.window.jitter": "0",
		"sasl.login.refresh.min.period.seconds": "0", "sasl.login.refresh.buffer.seconds": "0",
	})
	return login
}

// outliveAToken waits for the admin client's connections to stay in use for longer than any token lasts.
// A client that the machine holds up at the wrong moment is rightly cut off, and then the wait begins anew.
func outliveAToken(t *testing.T, topic string, java driver) {
	t.Helper()
	metric := func(name string) string { return java.Ask(t, "metric", name)[0] }
	var connections, renewals string
	var since time.Time
	harness.Eventually(t, "a connection to outlive a token", func() error {
		java.Ask(t, "get", topic, "retention.ms")
		renewed := metric("successful-reauthentication-total")
		if now := metric("connection-creation-total"); now != connections {
			connections, renewals, since = now, renewed, time.Now()
		}
		if time.Since(since) <= briefLifetime || renewed == renewals {
			return fmt.Errorf("the client has made %s connections, and renewed %s logins", connections, renewed)
		}
		return nil
	})
	if failed := metric("failed-reauthentication-total"); failed != "0" {
		t.Errorf("%s logins could not be renewed", failed)
	}
}

// startConfluent has librdkafka fetch its own tokens, which Debian's build for kcat cannot. The wheel lacks Kerberos.
func (l logins) startConfluent(t *testing.T, addr string) driver {
	t.Helper()
	return harness.StartDialogue(t, slices.Concat(pythonDriver(t, "confluent_driver.py"), []string{addr}, asArguments(harness.Settings{
		"security.protocol": "SASL_PLAINTEXT", "sasl.mechanism": "OAUTHBEARER", "sasl.oauthbearer.method": "oidc",
		"sasl.oauthbearer.token.endpoint.url": l.provider.TokenURL,
		"sasl.oauthbearer.client.id":          harness.PlainUser,
		"sasl.oauthbearer.client.secret":      oauthtest.ClientSecret,
	}))...)
}

func (l logins) writeAndReadWithKcat(t *testing.T, topic string) {
	t.Helper()
	kcat := func(input string, args ...string) string {
		command := harness.Kcat(t, append(args, "-b", l.addr, "-t", topic,
			"-X", "security.protocol=SASL_PLAINTEXT", "-X", "sasl.mechanism=GSSAPI",
			"-X", "sasl.kerberos.min.time.before.relogin=0")...) // no kinit: the library reads the keytab itself
		command.Env = []string{"KRB5_CONFIG=" + l.realm.Config, "KRB5_CLIENT_KTNAME=" + l.realm.UserKeytab, "KRB5CCNAME=MEMORY:"}
		command.Stdin = strings.NewReader(input)
		return command.Must()
	}
	kcat("hello\n", "-P")
	if got := kcat("", "-C", "-e"); got != "hello\n" {
		t.Errorf("read %q", got)
	}
}
