package config

import (
	"strings"
	"time"
)

// This file gathers the settings that package security takes.

// KeyStore says where keys or certificates are: in a file, or as PEM text in the settings.
type KeyStore struct {
	Setting               string // the stem of its keys, such as ssl.keystore
	Location, Text        string
	Password, KeyPassword string
}

// TLS is what one end of a TLS connection is made from.
type TLS struct {
	Prefix            string // of its keys: ssl or zookeeper.ssl
	Keys, Trust       KeyStore
	Protocols, Suites []string
	CheckHost         bool
}

// JAAS says where login modules are: in the text of sasl.jaas.config, or else in a file. Both may be empty.
type JAAS struct{ Text, File string }

// Mechanism is a SASL mechanism that a listener enables, or that a client logs in with.
type Mechanism struct {
	Name       string // in upper case
	JAAS       JAAS
	StaticJAAS JAAS // what a listener's would be without dynamic settings
	MaxSession time.Duration
	Kerberos   Kerberos
	OAuth      OAuth
}

// ListenerSecurity is how a listener is secured.
type ListenerSecurity struct {
	Name string
	// ForBrokers marks a listener on which brokers reach each other, and DialsBrokers one for which there are others.
	ForBrokers, DialsBrokers bool

	SASL            bool
	Mechanisms      []Mechanism
	BrokerMechanism string // with which this broker logs in to others
	MaxRequestBytes int    // before a login; zero leaves it to the mechanism

	TLS                             *TLS // nil for none
	ClientAuth, MappingRules        string
	AllowDNChanges, AllowSANChanges bool
}

// Security returns how each listener is secured. The HTTP listener is among them if it takes TLS.
func (b *Broker) Security() (all []ListenerSecurity) {
	for _, l := range b.securedListeners() {
		all = append(all, b.securityOf(l))
	}
	return all
}

func (b *Broker) securityOf(l Listener) ListenerSecurity {
	forBrokers := l.Name == b.InterBrokerListener() || l.Name == b.ControlPlaneListener()
	s := ListenerSecurity{
		Name: l.Name, ForBrokers: forBrokers, DialsBrokers: forBrokers && !b.Embedded(),
		SASL: strings.HasPrefix(l.Protocol, "SASL"), BrokerMechanism: strings.ToUpper(SASLMechanismInterBrokerProtocol.Of(b)),
		ClientAuth: SSLClientAuth.For(b, l.Name), MappingRules: SSLPrincipalMappingRules.For(b, l.Name),
		AllowDNChanges: SSLAllowDNChanges.Of(b), AllowSANChanges: SSLAllowSANChanges.Of(b),
	}
	for _, name := range SASLEnabledMechanisms.For(b, l.Name) {
		s.Mechanisms = append(s.Mechanisms, b.mechanism(l.Name, name))
	}
	if _, own := SASLServerMaxReceiveSize.Prefixed(b, l.Name); own || b.isSet(SASLServerMaxReceiveSize.def) {
		s.MaxRequestBytes = SASLServerMaxReceiveSize.For(b, l.Name)
	}
	if strings.HasSuffix(l.Protocol, "SSL") {
		s.TLS = b.listenerTLS(l.Name)
	}
	// Where peers log in with a password, only the listener's own setting counts (KIP-684).
	if s.SASL || l.Name == HTTPSListener && HTTPSSLEnable.Of(b) {
		s.ClientAuth, _ = SSLClientAuth.Prefixed(b, l.Name)
	}
	return s
}

// mechanism gathers the settings of one of a listener's mechanisms or, without a listener, of a client's.
func (b *Broker) mechanism(listener, name string) Mechanism {
	text, _ := SASLJAASConfig.Prefixed(b, listener+"."+name)
	if listener == "" {
		text = SASLJAASConfig.Of(b)
	}
	static := b.layer(SourceStatic).given[strings.ToLower(listenerPrefix+listener+"."+name+"."+SASLJAASConfig.Key())]
	return Mechanism{
		Name:       strings.ToUpper(name),
		JAAS:       JAAS{text, JAASFile.Of(b)},
		StaticJAAS: JAAS{static.text, JAASFile.Of(b)},
		MaxSession: ConnectionsMaxReauth.ForMechanism(b, listener, name),
		Kerberos:   b.kerberos(listener, name),
		OAuth:      b.oauth(listener, name),
	}
}

func (b *Broker) listenerTLS(name string) *TLS {
	return &TLS{
		Prefix: "ssl",
		Keys: KeyStore{
			Setting: "ssl.keystore", Location: SSLKeystoreLocation.For(b, name),
			Text:     SSLKeystoreKey.For(b, name) + SSLKeystoreCertificateChain.For(b, name),
			Password: SSLKeystorePassword.For(b, name), KeyPassword: SSLKeyPassword.For(b, name),
		},
		Trust: KeyStore{
			Setting: "ssl.truststore", Location: SSLTruststoreLocation.For(b, name),
			Text: SSLTruststoreCertificates.For(b, name), Password: SSLTruststorePassword.For(b, name),
		},
		Protocols: SSLEnabledProtocols.For(b, name),
		Suites:    SSLCipherSuites.For(b, name),
		CheckHost: SSLEndpointIdentificationAlgorithm.For(b, name) != "",
	}
}

// ZooKeeperTLS returns what zookeeper.ssl.* asks for, or nil if that is off.
func (b *Broker) ZooKeeperTLS() *TLS {
	if !ZookeeperSSLClientEnable.Of(b) {
		return nil
	}
	return &TLS{
		Prefix: "zookeeper.ssl",
		Keys: KeyStore{
			Setting: "zookeeper.ssl.keystore", Location: ZookeeperSSLKeystoreLocation.Of(b), Password: ZookeeperSSLKeystorePassword.Of(b),
		},
		Trust: KeyStore{
			Setting: "zookeeper.ssl.truststore", Location: ZookeeperSSLTruststoreLocation.Of(b), Password: ZookeeperSSLTruststorePassword.Of(b),
		},
		Protocols: ZookeeperSSLEnabledProtocols.Of(b),
		Suites:    ZookeeperSSLCipherSuites.Of(b),
		CheckHost: ZookeeperSSLEndpointIdentificationAlgorithm.Of(b) != "",
	}
}
