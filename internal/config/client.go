package config

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/millrace-broker/millrace/internal/kafka"
)

// Client is what a Kafka client.properties says about how to connect.
type Client struct {
	Servers string // bootstrap.servers, as written
	ID      string
	TLS     *TLS       // nil for none
	SASL    *Mechanism // nil for no login
	// Others are the keys that have no effect.
	Others []string
}

const (
	serversKey   = "bootstrap.servers"
	clientIDKey  = "client.id"
	protocolKey  = "security.protocol"
	mechanismKey = "sasl.mechanism"
)

// LoadClient reads a client.properties. environ may name a JAAS file and a krb5.conf, and config providers may read it.
// mechanisms are those that it may choose from. The warnings are about keys that look misspelled.
func LoadClient(path string, environ, mechanisms []string) (*Client, []string, error) {
	l := loader{given: make(map[string]given)}
	options, _ := lookUpEnv(environ, "KAFKA_OPTS")
	l.addJavaProperties(options)
	l.addKerberosVariable(environ)
	maps.DeleteFunc(l.given, func(key string, _ given) bool { return key != JAASFile.Key() && key != kerberosProfile.Key() })
	if err := l.addFile(path); err != nil {
		return nil, nil, err
	}
	c, err := l.loadClient(environ, mechanisms)
	return c, l.warnings(), err
}

func (l *loader) loadClient(environ, mechanisms []string) (*Client, error) {
	known := clientKeys()
	c, used := new(Client), make(map[string]given)
	for _, key := range sortedKeys(l.given) {
		g := l.given[key]
		if slices.Contains(known, key) || isProviderKey(key) {
			used[key] = g
			continue
		}
		if reason := clientRefusal(key); reason != "" && g.text != "" {
			return nil, &InvalidError{Key: key, Origin: g.origin, Reason: reason}
		}
		if i := slices.IndexFunc(known, func(k string) bool { return isSlipFor(key, k) }); i >= 0 {
			l.warnf("%s: unknown setting %s is ignored; did you mean %s?", g.origin, printable(key), known[i])
		}
		c.Others = append(c.Others, key)
	}
	providers, err := declaredProviders(used, environ)
	if err == nil {
		err = resolveReferences(used, providers)
	}
	if err == nil {
		err = checkRefused(used)
	}
	if err == nil {
		addStrimziEnvironment(used, environ)
		err = c.read(used, mechanisms)
	}
	if err != nil {
		return nil, err
	}
	return c, nil
}

func (c *Client) read(settings map[string]given, mechanisms []string) error {
	g := settings[protocolKey]
	protocol, err := pick(cmp.Or(g.text, kafka.Plaintext), kafka.SecurityProtocols...)
	if err != nil {
		return g.invalid(protocolKey, "use PLAINTEXT, SSL, SASL_PLAINTEXT or SASL_SSL, alone on the line and without quotation marks")
	}
	shared, err := resolve(layer{SourceStatic, settings}) // the remaining keys mean what they do to a broker
	if err != nil {
		return err
	}
	c.Servers, c.ID = settings[serversKey].text, settings[clientIDKey].text
	if strings.HasPrefix(protocol, "SASL") {
		name, err := chooseMechanism(settings, mechanisms)
		if err != nil {
			return err
		}
		c.SASL = new(shared.mechanism("", name))
	}
	if strings.HasSuffix(protocol, "SSL") {
		c.TLS = shared.listenerTLS("")
	}
	return nil
}

func chooseMechanism(settings map[string]given, mechanisms []string) (string, error) {
	mechanism := settings[mechanismKey]
	name, err := pick(cmp.Or(mechanism.text, "GSSAPI"), mechanisms...)
	if err != nil {
		return "", mechanism.invalid(mechanismKey, "Millrace lacks this mechanism; use one of "+strings.Join(mechanisms, ", "))
	}
	return name, nil
}

func clientKeys() []string {
	return []string{
		serversKey, clientIDKey, protocolKey, mechanismKey, SASLJAASConfig.Key(), JAASFile.Key(),
		kerberosServiceName.Key(), kerberosProfile.Key(),
		OAuthTokenURL.Key(), oauthURLEncode.Key(), OAuthAllowHTTP.Key(), loginHandler.Key(),
		SSLKeystoreLocation.Key(), SSLKeystorePassword.Key(), SSLKeyPassword.Key(), SSLKeystoreKey.Key(),
		SSLKeystoreCertificateChain.Key(), SSLTruststoreLocation.Key(), SSLTruststorePassword.Key(),
		SSLTruststoreCertificates.Key(), SSLEnabledProtocols.Key(), SSLCipherSuites.Key(), SSLEndpointIdentificationAlgorithm.Key(),
	}
}

func isSlipFor(key, known string) bool {
	const slips = 2
	return len(key) <= len(known)+slips && editDistance(key, known) <= slips
}

// clientRefusal says why a client cannot connect as key asks it to, or nothing.
func clientRefusal(key string) string {
	const librdkafka = "that is librdkafka's setting, and the file is read as Java's clients read it; use "
	switch key {
	case "sasl.client.callback.handler.class", "sasl.login.class", "ssl.engine.factory.class", "security.providers":
		return "Millrace cannot run Java classes"
	case "sasl.mechanisms":
		return librdkafka + mechanismKey
	case "sasl.username", "sasl.password":
		return librdkafka + SASLJAASConfig.Key()
	case "sasl.kerberos.keytab", "sasl.kerberos.principal":
		return librdkafka + "a Krb5LoginModule in " + SASLJAASConfig.Key()
	case "sasl.oauthbearer.client.id", "sasl.oauthbearer.client.secret":
		return librdkafka + "an OAuthBearerLoginModule in " + SASLJAASConfig.Key()
	case "ssl.ca.location", "ssl.ca.pem":
		return librdkafka + SSLTruststoreLocation.Key()
	case "ssl.key.location", "ssl.certificate.location", "ssl.key.pem", "ssl.certificate.pem":
		return librdkafka + SSLKeystoreLocation.Key()
	}
	return ""
}
