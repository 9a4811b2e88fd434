package harness

import (
	"fmt"
	"maps"
	"strings"
	"testing"

	"github.com/millrace-broker/millrace/internal/security/securitytest"
)

// The listeners that [Broker.Secure] adds.
const (
	BrokersListener = "BROKERS" // SASL_SSL, on which brokers log in to each other
	SASLListener    = "SASL_SSL"
	TLSListener     = "SSL" // demands a certificate
)

// Users of the brokers that [Broker.Secure] sets up. Each has the password [UserPassword].
const (
	// BrokerUser needs [Broker.CreateBrokerUser] before brokers can reach each other.
	BrokerUser   = "broker"
	PlainUser    = "paula"
	UserPassword = "user-secret"
)

const jaasFileOption = "-Djava.security.auth.login.config="

// zooKeeperPassword is not ASCII, which DIGEST-MD5 treats specially.
const zooKeeperUser, zooKeeperPassword = "kafka", "zoo-sécret"

// SecureZooKeeper is a server with a second port, which demands a certificate. Both ports offer DIGEST-MD5.
type SecureZooKeeper struct {
	*ZooKeeper
	// Authority has signed ZooKeeper's certificate, and is the only one that it trusts.
	Authority *securitytest.Authority

	tlsAddr string
}

// StartSecureZooKeeper returns a single server that is ready.
func StartSecureZooKeeper(tb testing.TB) *SecureZooKeeper {
	tb.Helper()
	zk := &SecureZooKeeper{Authority: securitytest.NewAuthority(tb), tlsAddr: FreeAddr(tb)}
	jaas := fmt.Sprintf("Server { org.apache.zookeeper.server.auth.DigestLoginModule required user_%s=%q; };", zooKeeperUser, zooKeeperPassword)
	zk.ZooKeeper = startEnsemble(tb, 1, Settings{
		"secureClientPort": portOf(zk.tlsAddr), "secureClientPortAddress": "127.0.0.1",
		"serverCnxnFactory": "org.apache.zookeeper.server.NettyServerCnxnFactory",
		"authProvider.sasl": "org.apache.zookeeper.server.auth.SASLAuthenticationProvider",
		"authProvider.x509": "org.apache.zookeeper.server.auth.X509AuthenticationProvider",

		"ssl.keyStore.location": zk.Authority.Issue("zookeeper").KeyStore(securitytest.JKS), "ssl.keyStore.type": "JKS",
		"ssl.trustStore.location": zk.Authority.TrustStore(securitytest.JKS), "ssl.trustStore.type": "JKS",
		"ssl.keyStore.password": securitytest.Password, "ssl.trustStore.password": securitytest.Password,
	}, jaasFileOption+securitytest.WriteFile(tb, jaas))
	return zk
}

// Settings returns what a broker of either program needs to reach zk over TLS as CN=kafka, and to protect its nodes.
func (zk *SecureZooKeeper) Settings() Settings {
	settings := stores("zookeeper.", zk.Authority, zk.Authority.Issue(zooKeeperUser), securitytest.JKS)
	maps.Copy(settings, Settings{
		"zookeeper.connect": zk.tlsAddr, "zookeeper.ssl.client.enable": "true", "zookeeper.set.acl": "true",
		"zookeeper.clientCnxnSocket": "org.apache.zookeeper.ClientCnxnSocketNetty",
	})
	return settings
}

// ZooKeeperLogin writes a JAAS file with the login to a [SecureZooKeeper], and returns its path.
func ZooKeeperLogin(tb testing.TB) string {
	tb.Helper()
	return securitytest.WriteFile(tb, fmt.Sprintf(
		"Client { org.apache.zookeeper.server.auth.DigestLoginModule required username=%q password=%q; };", zooKeeperUser, zooKeeperPassword))
}

// stores returns the settings, each behind prefix, that name a new key store and a new trust store.
func stores(prefix string, trusted *securitytest.Authority, own securitytest.Identity, format securitytest.Format) Settings {
	settings := Settings{prefix + "ssl.keystore.location": own.KeyStore(format), prefix + "ssl.truststore.location": trusted.TrustStore(format)}
	for _, store := range []string{prefix + "ssl.keystore", prefix + "ssl.truststore"} {
		settings[store+".type"], settings[store+".password"] = string(format), securitytest.Password
	}
	return settings
}

// JavaClientTLS returns the settings of a Java client that trusts an authority and shows a certificate if it is asked.
func JavaClientTLS(trusted *securitytest.Authority, own securitytest.Identity) Settings {
	return stores("", trusted, own, securitytest.PKCS12)
}

// JAASModule returns a value for sasl.jaas.config, without the closing semicolon.
func JAASModule(mechanism, user, password string) string {
	class := "scram.ScramLoginModule"
	if mechanism == "PLAIN" {
		class = "plain.PlainLoginModule"
	}
	return fmt.Sprintf("org.apache.kafka.common.security.%s required username=%q password=%q", class, user, password)
}

// Secure has a broker of either program use zk with a certificate and a login, turns delegation tokens
// on, and adds three listeners to the plaintext one. It returns their addresses by name. The
// certificate between brokers has nothing but CN=localhost, as those made with keytool often have.
func (b *Broker) Secure(zk *SecureZooKeeper) (addrs map[string]string) {
	b.tb.Helper()
	addrs = map[string]string{}
	for _, name := range []string{BrokersListener, SASLListener, TLSListener} {
		addrs[name] = "localhost:" + portOf(FreeAddr(b.tb))
		b.Settings["listeners"] += "," + name + "://" + addrs[name]
	}
	scram := JAASModule("SCRAM-SHA-512", BrokerUser, UserPassword) + ";"
	maps.Copy(b.Settings, zk.Settings())
	maps.Copy(b.Settings, stores("", zk.Authority, zk.Authority.Issue("broker"), securitytest.PKCS12))
	maps.Copy(b.Settings, stores("listener.name.brokers.", zk.Authority, zk.Authority.IssueWithoutHosts("localhost"), securitytest.JKS))
	maps.Copy(b.Settings, Settings{
		"listener.security.protocol.map": "PLAINTEXT:PLAINTEXT,BROKERS:SASL_SSL,SASL_SSL:SASL_SSL,SSL:SSL",
		"inter.broker.listener.name":     BrokersListener, "sasl.mechanism.inter.broker.protocol": "SCRAM-SHA-512",
		"ssl.client.auth": "required", "delegation.token.secret.key": "token-secret",

		"listener.name.brokers.sasl.enabled.mechanisms":         "SCRAM-SHA-512",
		"listener.name.brokers.scram-sha-512.sasl.jaas.config":  scram,
		"listener.name.sasl_ssl.sasl.enabled.mechanisms":        "PLAIN,SCRAM-SHA-256,SCRAM-SHA-512",
		"listener.name.sasl_ssl.scram-sha-256.sasl.jaas.config": scram,
		"listener.name.sasl_ssl.scram-sha-512.sasl.jaas.config": scram,
		"listener.name.sasl_ssl.plain.sasl.jaas.config":         fmt.Sprintf("%s user_%s=%q;", JAASModule("PLAIN", PlainUser, UserPassword), PlainUser, UserPassword),
		"sasl.enabled.mechanisms":                               "SCRAM-SHA-512",
	})
	b.JavaOptions = append(b.JavaOptions, jaasFileOption+ZooKeeperLogin(b.tb))
	return addrs
}

// CreateBrokerUser writes the SCRAM credentials of [BrokerUser] to the broker's metadata store. No broker need be running.
func (b *Broker) CreateBrokerUser() {
	b.tb.Helper()
	setUser := MillraceTool(b.tb, "metadata", "set-user", b.PropertiesFile(), "--name", BrokerUser)
	setUser.Stdin = strings.NewReader(UserPassword + "\n")
	setUser.Must()
}
