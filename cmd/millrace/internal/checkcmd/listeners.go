package checkcmd

import (
	"context"
	"errors"
	"net"
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/millrace-broker/millrace/internal/config"
	"github.com/millrace-broker/millrace/internal/preflight"
	"github.com/millrace-broker/millrace/internal/security"
)

// expiryNotice is how long before its end a certificate gets a warning.
const expiryNotice = 30 * 24 * time.Hour

func (c *checker) checkListeners(ctx context.Context) {
	var bound []*preflight.Socket // kept open, so that two listeners on one port conflict as at start-up
	listeners := c.settings.Listeners()
	if own := c.settings.Quorum(); own.IsVoter {
		listeners = append(slices.Clip(listeners), own.Listener)
	}
	for _, l := range listeners {
		address := net.JoinHostPort(l.Host, strconv.Itoa(l.Port))
		if c.mustNotResolve(address) {
			continue
		}
		switch socket, err := preflight.Bind(ctx, l.Name, l.Host, l.Port); {
		case err == nil:
			bound = append(bound, socket)
			c.addf(levelOK, "%s (%s) can listen on %s%s", l.Name, l.Protocol, address, c.advertisedAs(l))
		case c.running && errors.Is(err, syscall.EADDRINUSE):
			c.addf(levelOK, "%s (%s) can listen on %s once the running broker has stopped%s",
				l.Name, l.Protocol, address, c.advertisedAs(l))
		default:
			c.passes(err)
		}
	}
	c.checkHTTP(ctx)
	c.checkMachine(ctx)
	for _, socket := range bound {
		c.passes(socket.Close())
	}
	if !c.offline {
		_, err := preflight.ResolveOverrides(ctx, c.settings)
		c.passes(err)
	}
}

func (c *checker) mustNotResolve(address string) bool {
	host, _, _ := net.SplitHostPort(address)
	if _, err := netip.ParseAddr(host); !c.offline || err == nil || host == "" || host == "localhost" {
		return false
	}
	c.addf(levelSkipped, "%s is not looked up, because of --offline", address)
	return true
}

func (c *checker) advertisedAs(l config.Listener) string {
	if l == c.settings.Quorum().Listener {
		return ", for the quorum"
	}
	for _, advertised := range c.settings.AdvertisedListeners() {
		switch {
		case advertised.Name != l.Name:
		case advertised.Host == "":
			return ", and is advertised under this machine's name"
		case advertised == l:
			return ""
		default:
			return ", and is advertised as " + net.JoinHostPort(advertised.Host, strconv.Itoa(advertised.Port))
		}
	}
	return ", and is not advertised"
}

func (c *checker) checkHTTP(ctx context.Context) {
	address, chosen := c.settings.HTTPListener()
	if address == "" || c.mustNotResolve(address) {
		return
	}
	switch socket, err := new(net.ListenConfig).Listen(ctx, "tcp", address); {
	case err == nil:
		c.addf(levelOK, "metrics, health checks and the console can be served on %s", address)
		c.passes(socket.Close())
	case c.running && errors.Is(err, syscall.EADDRINUSE):
		c.addf(levelWarning, "%s is in use; unless the running broker holds it, change millrace.http.listener", address)
	case chosen:
		c.addf(levelRefused, "%v; change millrace.http.listener, or leave it empty for no HTTP listener", err)
	default:
		c.addf(levelWarning, "there would be no metrics, health checks or console (%v); give millrace.http.listener a free port", err)
	}
}

func (c *checker) checkSecurity(ctx context.Context) {
	for _, declared := range c.settings.Security() {
		l, errs := security.LoadListener(declared)
		if !c.passes(errs...) {
			continue
		}
		if l.UsesSASL() {
			c.addf(levelOK, "listener %s takes logins with %s", declared.Name, strings.Join(l.Mechanisms(), ", "))
			c.checkOAuth(ctx, declared, l)
			c.checkKerberos(declared, l)
		}
		if l.TLS == nil {
			continue
		}
		c.reportStores("listener "+declared.Name, l.Stores(time.Now()))
		own := l.TLS.Certificates[0].Leaf
		level, state, date := levelOK, "holds until", own.NotAfter
		switch now := time.Now(); {
		case now.After(own.NotAfter):
			level, state = levelBroken, "expired on"
		case now.Before(own.NotBefore):
			level, state, date = levelBroken, "is not valid before", own.NotBefore
		case now.Add(expiryNotice).After(own.NotAfter):
			level, state = levelWarning, "expires soon, on"
		}
		c.addf(level, "listener %s: the certificate for %q %s %s", declared.Name, own.Subject, state, date.UTC().Format(time.DateOnly))
	}
}

func (c *checker) reportStores(user string, findings []security.StoreFinding) {
	for _, f := range findings {
		level := levelOK
		if f.Warning {
			level = levelWarning
		}
		c.addf(level, "%s: %s", user, f.Text)
	}
}
