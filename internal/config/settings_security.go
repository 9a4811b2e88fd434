package config

const (
	tlsSection  section = "TLS"
	saslSection section = "SASL and delegation tokens"
)

const storeTypeHelp = "Has no effect: a store's bytes tell its type."

var (
	anyList = kind[[]string]{
		wireType: typeList, accepts: says("names, separated by commas"),
		parse: func(text string) ([]string, error) { return splitList(text), nil },
	}
	hostCheck = textual("https, or empty for no check", func(text string) (string, error) {
		_, err := pick(text, "https", "")
		return text, err
	})
)

// declareForListener adds a setting that a listener may override, also while the broker runs.
func declareForListener[T any](in section, key string, k kind[T], standard, help string) Setting[T] {
	return declare(in, key, k, standard, help).perListener().dynamic(perBroker)
}

// The TLS of listeners. Read them with [Setting.For].
var (
	SSLKeystoreLocation = declareForListener(tlsSection, "ssl.keystore.location", anyText, "",
		"The PEM, PKCS#12, JKS or JCEKS file with the broker's key and certificate.")
	SSLKeystorePassword = declareForListener(tlsSection, "ssl.keystore.password", password, "",
		"The password of the key store.")
	SSLKeyPassword = declareForListener(tlsSection, "ssl.key.password", password, "",
		"The password of the keys in the key store, if it is not the store's.")
	SSLKeystoreKey = declareForListener(tlsSection, "ssl.keystore.key", password, "",
		"The broker's key as PEM text, in place of a file.")
	SSLKeystoreCertificateChain = declareForListener(tlsSection, "ssl.keystore.certificate.chain", password, "",
		"The certificates for ssl.keystore.key, as PEM text.")
	SSLTruststoreLocation = declareForListener(tlsSection, "ssl.truststore.location", anyText, "",
		"The PEM, PKCS#12, JKS or JCEKS file with the authorities to trust. Without any, the machine's vouch for brokers, and ssl.client.auth is refused.")
	SSLTruststorePassword = declareForListener(tlsSection, "ssl.truststore.password", password, "",
		"The password of the trust store.")
	SSLTruststoreCertificates = declareForListener(tlsSection, "ssl.truststore.certificates", password, "",
		"The authorities to trust as PEM text, in place of a file.")
	_ = declareForListener(tlsSection, "ssl.keystore.type", anyText, "JKS", storeTypeHelp)
	_ = declareForListener(tlsSection, "ssl.truststore.type", anyText, "JKS", storeTypeHelp)

	SSLClientAuth = declareForListener(tlsSection, "ssl.client.auth", oneOf("required", "requested", "none"), "none",
		"Whether peers must show a certificate. On a SASL_SSL listener it counts only with the listener's prefix.")
	SSLEnabledProtocols = declareForListener(tlsSection, "ssl.enabled.protocols", anyList, "TLSv1.2,TLSv1.3",
		"The versions of TLS. Those before 1.2 are never used.")
	SSLCipherSuites = declareForListener(tlsSection, "ssl.cipher.suites", anyList, "",
		"The cipher suites, if not the default ones. Naming one of TLS 1.3 enables all three.")
	SSLEndpointIdentificationAlgorithm = declareForListener(tlsSection, "ssl.endpoint.identification.algorithm", hostCheck, "https",
		"Whether another broker's certificate must name its advertised host.")
	SSLPrincipalMappingRules = declare(tlsSection, "ssl.principal.mapping.rules", anyText, "DEFAULT",
		"How a certificate's subject becomes a user name.").perListener()
	SSLAllowDNChanges = declare(tlsSection, "ssl.allow.dn.changes", boolean, "false",
		"Whether a certificate that is replaced while the broker runs may have another subject.")
	SSLAllowSANChanges = declare(tlsSection, "ssl.allow.san.changes", boolean, "false",
		"Whether such a certificate may lack hosts that the one before it had.")
)

// How peers log in.
var (
	SASLEnabledMechanisms = declareForListener(saslSection, "sasl.enabled.mechanisms", anyList, "GSSAPI",
		"The mechanisms of SASL listeners. The page on security lists them.")
	SASLMechanismInterBrokerProtocol = declare(saslSection, "sasl.mechanism.inter.broker.protocol", anyText, "GSSAPI",
		"The mechanism with which brokers log in to each other.").dynamic(perBroker)
	SASLJAASConfig = declareForListener(saslSection, "sasl.jaas.config", password, "",
		"The login modules of one listener and mechanism. It counts only with the prefix listener.name.NAME.MECHANISM.")
	JAASFile = declare(saslSection, "millrace.jaas.file", anyText, "",
		"The JAAS file. -Djava.security.auth.login.config in KAFKA_OPTS names it too.")
	ConnectionsMaxReauth = declareForListener(saslSection, "connections.max.reauth.ms", millisFrom(minLong), "0",
		"How long a login holds before the peer must repeat it. 0 means for ever. It also takes the prefix of sasl.jaas.config.")
	FailedAuthenticationDelay = declare(saslSection, "connection.failed.authentication.delay.ms", intMillisFrom(0), "100",
		"How long a peer waits to hear that its login has failed.")
	SASLServerMaxReceiveSize = declare(limits, "sasl.server.max.receive.size", intFrom(1), "16384",
		"The largest request from a peer that has not logged in. Unless it is set, GSSAPI and OAUTHBEARER may take 65536.").kafkas("524288").perListener()
	AuthenticationTimeout = declare(limits, "millrace.authentication.timeout.ms", millisFrom(1), "30000",
		"How long a new connection may take over its TLS handshake and its login together.")

	delegationTokenMasterKey = declare(saslSection, "delegation.token.master.key", password, "",
		"The old name of delegation.token.secret.key.")
	DelegationTokenSecretKey = declare(saslSection, "delegation.token.secret.key", password, "",
		"Turns delegation tokens on. Every broker must have the same.").orElse(delegationTokenMasterKey)
	DelegationTokenMaxLifetime = declare(saslSection, "delegation.token.max.lifetime.ms", millisFrom(1), "604800000",
		"The age beyond which a token cannot be renewed.")
	DelegationTokenExpiryTime = declare(saslSection, "delegation.token.expiry.time.ms", millisFrom(1), "86400000",
		"How long a token holds before it must be renewed.")
	DelegationTokenExpiryCheckInterval = declare(saslSection, "delegation.token.expiry.check.interval.ms", millisFrom(1), "3600000",
		"How often the controller deletes expired tokens.")
	MaxDelegationTokens = declare(limits, "millrace.max.delegation.tokens", intFrom(1), "100000",
		"The most delegation tokens in the cluster. A request for another is refused.")
)

// How the broker proves itself to ZooKeeper, and what it keeps others from.
var (
	ZookeeperSetACL = declare(zooKeeper, "zookeeper.set.acl", boolean, "false",
		"Whether only the brokers may change the nodes that this one creates. It needs a SASL login or a client certificate.")
	ZookeeperSASLClient = declare(zooKeeper, "zookeeper.sasl.client", boolean, "true",
		"Whether to log in to ZooKeeper if the JAAS file has a section for that.")
	ZookeeperSASLClientConfig = declare(zooKeeper, "zookeeper.sasl.clientconfig", anyText, "Client",
		"The name of that section.")
	ZookeeperSSLClientEnable = declare(zooKeeper, "zookeeper.ssl.client.enable", boolean, "false",
		"Whether to reach ZooKeeper over TLS.")
	ZookeeperSSLKeystoreLocation = declare(zooKeeper, "zookeeper.ssl.keystore.location", anyText, "",
		"The PEM, PKCS#12, JKS or JCEKS file with the key and certificate to show ZooKeeper.")
	ZookeeperSSLKeystorePassword = declare(zooKeeper, "zookeeper.ssl.keystore.password", password, "",
		"The password of that file and of its key.")
	ZookeeperSSLTruststoreLocation = declare(zooKeeper, "zookeeper.ssl.truststore.location", anyText, "",
		"The file with the authorities of ZooKeeper's certificates. Without it, the machine's are trusted.")
	ZookeeperSSLTruststorePassword = declare(zooKeeper, "zookeeper.ssl.truststore.password", password, "",
		"The password of the trust store.")
	_ = declare(zooKeeper, "zookeeper.ssl.keystore.type", anyText, "", storeTypeHelp)
	_ = declare(zooKeeper, "zookeeper.ssl.truststore.type", anyText, "", storeTypeHelp)

	ZookeeperSSLEnabledProtocols = declare(zooKeeper, "zookeeper.ssl.enabled.protocols", anyList, "TLSv1.2,TLSv1.3",
		"The versions of TLS for ZooKeeper.")
	ZookeeperSSLCipherSuites = declare(zooKeeper, "zookeeper.ssl.cipher.suites", anyList, "",
		"The cipher suites for ZooKeeper, if not the default ones.")
	ZookeeperSSLEndpointIdentificationAlgorithm = declare(zooKeeper, "zookeeper.ssl.endpoint.identification.algorithm", hostCheck, "HTTPS",
		"Whether ZooKeeper's certificate must name the host in zookeeper.connect.")
)
