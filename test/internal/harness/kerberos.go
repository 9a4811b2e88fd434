package harness

import (
	"fmt"
	"testing"

	"github.com/millrace-broker/millrace/internal/security/kerberos/kerberostest"
	"github.com/millrace-broker/millrace/internal/security/securitytest"
)

// ServiceName is the Kerberos service of the brokers, and so the user that they are to each other and to ZooKeeper.
const ServiceName = "kafka"

const brokerPrincipal, zooKeeperPrincipal = ServiceName + "/localhost", "zookeeper/localhost"

// Realm is a KDC that knows the brokers and ZooKeeper on localhost, and [PlainUser].
type Realm struct {
	*kerberostest.KDC
	// UserKeytab has the keys of [PlainUser].
	UserKeytab string

	brokerKeytab string
}

// StartRealm returns a KDC that is ready.
func StartRealm(tb testing.TB) *Realm {
	tb.Helper()
	kdc := kerberostest.Start(tb)
	return &Realm{KDC: kdc, UserKeytab: kdc.Keytab(PlainUser), brokerKeytab: kdc.Keytab(brokerPrincipal)}
}

func (r *Realm) javaOption() string { return "-Djava.security.krb5.conf=" + r.Config }

func (r *Realm) brokerModule() string { return kerberostest.Module(brokerPrincipal, r.brokerKeytab) }

// Login has clients log in as [PlainUser].
func (r *Realm) Login() Login { return r.login(kerberostest.Module(PlainUser, r.UserKeytab)) }

// BrokerLogin has clients log in as the brokers do.
func (r *Realm) BrokerLogin() Login { return r.login(r.brokerModule()) }

func (r *Realm) login(clientModule string) Login {
	return Login{
		Mechanism:   "GSSAPI",
		Broker:      Settings{"sasl.kerberos.service.name": ServiceName},
		Listener:    Settings{"sasl.jaas.config": r.brokerModule()},
		Client:      Settings{"sasl.kerberos.service.name": ServiceName, "sasl.jaas.config": clientModule},
		JavaOptions: []string{r.javaOption()},
	}
}

// StartZooKeeper returns a single server that takes logins of the realm, and knows brokers as [ServiceName].
func (r *Realm) StartZooKeeper(tb testing.TB) *ZooKeeper {
	tb.Helper()
	jaas := fmt.Sprintf("Server { %s };", kerberostest.Module(zooKeeperPrincipal, r.Keytab(zooKeeperPrincipal)))
	return startEnsemble(tb, 1, Settings{
		"authProvider.sasl":                 "org.apache.zookeeper.server.auth.SASLAuthenticationProvider",
		"kerberos.removeHostFromPrincipal":  "true",
		"kerberos.removeRealmFromPrincipal": "true",
	}, r.javaOption(), jaasFileOption+securitytest.WriteFile(tb, jaas))
}

// Join has a broker log in to a server of [Realm.StartZooKeeper], and protect its nodes below chroot.
func (r *Realm) Join(b *Broker, zk *ZooKeeper, chroot string) {
	b.tb.Helper()
	b.Settings["zookeeper.connect"] = "localhost:" + portOf(zk.Connect()) + chroot
	b.Settings["zookeeper.set.acl"] = "true"
	jaas := fmt.Sprintf("Client { %s };", r.brokerModule())
	b.JavaOptions = append(b.JavaOptions, r.javaOption(), jaasFileOption+securitytest.WriteFile(b.tb, jaas))
}
