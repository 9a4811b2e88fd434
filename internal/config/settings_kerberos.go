package config

const kerberosSection section = "Kerberos"

// The settings of GSSAPI. The principal and its keytab are in the JAAS module.
var (
	kerberosServiceName = declareForListener(kerberosSection, "sasl.kerberos.service.name", anyText, "",
		"The first part of the brokers' principals, for logging in to them. The JAAS option serviceName gives it too.")
	kerberosRules = declareForListener(kerberosSection, "sasl.kerberos.principal.to.local.rules", anyList, "DEFAULT",
		"How a Kerberos principal becomes a user name.")
	kerberosProfile = declare(kerberosSection, "millrace.krb5.file", anyText, "",
		"The krb5.conf. If not set, that of -Djava.security.krb5.conf in KAFKA_OPTS, of KRB5_CONFIG, or /etc/krb5.conf.")
	zookeeperServiceName = declare(zooKeeper, "zookeeper.sasl.client.username", anyText, "zookeeper",
		"The first part of the Kerberos principals of ZooKeeper's servers.")
)

// Kerberos is what GSSAPI takes beside its JAAS module.
type Kerberos struct {
	Profile     string // the path of krb5.conf; empty for the default
	ServiceName string
	Rules       []string
}

func (b *Broker) kerberos(listener, mechanism string) Kerberos {
	return Kerberos{
		Profile:     kerberosProfile.Of(b),
		ServiceName: kerberosServiceName.ForMechanism(b, listener, mechanism),
		Rules:       kerberosRules.ForMechanism(b, listener, mechanism),
	}
}

// addKerberosVariable takes the variable of MIT's tools, if nothing else names a krb5.conf.
func (l *loader) addKerberosVariable(environ []string) {
	const name = "KRB5_CONFIG"
	_, set := l.given[kerberosProfile.Key()]
	if paths, _ := lookUpEnv(environ, name); paths != "" && !set {
		l.set(kerberosProfile.Key(), paths, variableOrigin(name))
	}
}
