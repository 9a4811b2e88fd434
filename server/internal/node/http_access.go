package node

import (
	"context"
	"crypto/tls"
	"net"
	"os"
	"slices"
	"sync"

	"github.com/millrace-broker/millrace/internal/config"
	"github.com/millrace-broker/millrace/internal/security"
	"github.com/millrace-broker/millrace/server/internal/observe/web"
)

// newHTTPAccess goes by the settings, as HTTP is served long before the authorizer exists.
func (b *Broker) newHTTPAccess() *web.Access {
	if config.AuthorizerClassName.Of(b.settings) == "" {
		return web.NewAccess(b.httpHosts, nil, b.log)
	}
	policy := sync.OnceValue(func() *web.Policy {
		passwords := security.NewPasswords(b.listeners, b.accounts())
		return &web.Policy{
			Allows: b.acls.Allows, CheckPassword: passwords.Check,
			TakesTokens: b.listeners.TakesBearerTokens, CheckToken: b.listeners.CheckBearerToken,
		}
	})
	return web.NewAccess(b.httpHosts, func() *web.Policy {
		if !b.serving() {
			return nil
		}
		return policy()
	}, b.log)
}

// httpHosts returns the names that the settings give this broker.
func (b *Broker) httpHosts() []string {
	address, _ := b.settings.HTTPListener()
	own, _, _ := net.SplitHostPort(address) // the settings have checked it
	hosts := append(slices.Clone(config.ConsoleHosts.Of(b.settings)), own)
	for _, l := range b.config().AdvertisedListeners() {
		if l.Host == "" {
			machine, _ := b.machine() // a broker that cannot tell does not start
			hosts = append(hosts, machine.Name)
			l.Host, _ = os.Hostname()
		}
		hosts = append(hosts, l.Host)
	}
	return hosts
}

// secureHTTP comes after the dynamic settings are read, as the key store may be among them.
func (b *Broker) secureHTTP(context.Context) error {
	if b.web != nil && config.HTTPSSLEnable.Of(b.settings) {
		b.web.UseTLS(func() *tls.Config { return b.listeners.Get(config.HTTPSListener).TLS })
	}
	return nil
}
