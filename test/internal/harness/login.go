package harness

import (
	"cmp"
	"maps"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/sasl"

	"github.com/millrace-broker/millrace/internal/config"
	"github.com/millrace-broker/millrace/internal/security"
	"github.com/millrace-broker/millrace/internal/security/securitytest"
)

// Login is what brokers of either program, and Java clients, need for one SASL mechanism.
type Login struct {
	Mechanism string
	// Broker has settings as they are, and Listener those that take the prefix of a listener and the mechanism.
	Broker, Listener Settings
	// Client has the settings that are particular to the mechanism.
	Client Settings
	// JavaOptions are for brokers and clients alike.
	JavaOptions []string
}

// Offer adds a SASL_PLAINTEXT listener on localhost, and returns its address.
func (b *Broker) Offer(listener string, logins ...Login) (addr string) {
	b.tb.Helper()
	const protocols = "listener.security.protocol.map"
	addr = "localhost:" + portOf(FreeAddr(b.tb))
	b.Settings["listeners"] += "," + listener + "://" + addr
	b.Settings[protocols] = cmp.Or(b.Settings[protocols], "PLAINTEXT:PLAINTEXT") + "," + listener + ":SASL_PLAINTEXT"
	b.SetLogins(listener, logins...)
	return addr
}

// SetLogins gives a listener its mechanisms, in place of any that it had.
func (b *Broker) SetLogins(listener string, logins ...Login) {
	prefix := "listener.name." + strings.ToLower(listener) + "."
	maps.DeleteFunc(b.Settings, func(key, _ string) bool { return strings.HasPrefix(key, prefix) })
	var mechanisms []string
	for _, login := range logins {
		mechanisms = append(mechanisms, login.Mechanism)
		b.JavaOptions = append(b.JavaOptions, login.JavaOptions...)
		maps.Copy(b.Settings, login.Broker)
		for key, value := range login.Listener {
			b.Settings[prefix+strings.ToLower(login.Mechanism)+"."+key] = value
		}
	}
	b.Settings[prefix+"sasl.enabled.mechanisms"] = strings.Join(mechanisms, ",")
}

// OfferToBrokers is [Broker.Offer] for [BrokersListener], on which this broker logs in to others too.
func (b *Broker) OfferToBrokers(login Login) (addr string) {
	b.tb.Helper()
	b.Settings["inter.broker.listener.name"] = BrokersListener
	b.Settings["sasl.mechanism.inter.broker.protocol"] = login.Mechanism
	return b.Offer(BrokersListener, login)
}

// ClientSettings returns the lines of a client.properties.
func (l Login) ClientSettings() Settings {
	settings := Settings{"security.protocol": "SASL_PLAINTEXT", "sasl.mechanism": l.Mechanism}
	maps.Copy(settings, l.Client)
	return settings
}

// ForFranz returns the mechanism that the millrace commands make of [Login.ClientSettings].
func (l Login) ForFranz(tb testing.TB) sasl.Mechanism {
	tb.Helper()
	environ := []string{"KAFKA_OPTS=" + strings.Join(l.JavaOptions, " ")}
	settings, _, err := config.LoadClient(securitytest.WriteFile(tb, l.ClientSettings().String()), environ, security.MechanismNames())
	Check(tb, err)
	client, err := security.NewClient(settings)
	Check(tb, err)
	return client.Login
}
