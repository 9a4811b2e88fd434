package security

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"slices"
	"strings"
	"time"

	"github.com/millrace-broker/millrace/internal/config"
)

// Listener is the security of one listener: for the connections that it
// accepts, and for those that the broker makes to its namesake on other brokers.
type Listener struct {
	// TLS is for accepted connections; nil if they are not encrypted.
	TLS *tls.Config

	forBrokers      bool
	rules           mappingRules
	mechanisms      []mechanism
	client          *ClientTLS
	login           ownLogin // nil if the broker has none
	maxRequestBytes int      // zero leaves it to the mechanism
}

// LoadListener reads the files that a listener's settings name. It fails with an error for SASL, one for TLS, or both.
func LoadListener(settings config.ListenerSecurity) (*Listener, []error) {
	l, errs := (&Listener{forBrokers: settings.ForBrokers}).successor(settings)
	if errs != nil {
		return nil, errs
	}
	return l, nil
}

func (l *Listener) loadSASL(s config.ListenerSecurity) (err error) {
	l.maxRequestBytes = s.MaxRequestBytes
	l.mechanisms, err = l.loadMechanisms(s)
	if err != nil || !s.ForBrokers {
		return err
	}
	name := s.BrokerMechanism
	m := l.mechanism(name)
	if m == nil {
		return fmt.Errorf("sasl.mechanism.inter.broker.protocol is %.40q; set it to one of %s", name, strings.Join(l.Mechanisms(), ", "))
	}
	if l.login != nil && l.login.Name() != name {
		l.login = nil
	}
	l.login, err = m.loadLogin(m.settings, l.login)
	missing, isMissing := errors.AsType[noLoginError](err)
	switch {
	case !isMissing:
		return err
	case s.DialsBrokers:
		return fmt.Errorf("brokers log in to each other here, so the JAAS module for %s needs %s", name, string(missing))
	}
	return nil
}

func (l *Listener) loadTLS(s config.ListenerSecurity) (err error) {
	if !keyStore(s.TLS.Keys).given() {
		return errors.New("TLS needs a certificate; set ssl.keystore.location")
	}
	if l.client, err = NewClientTLS(s.TLS); err != nil {
		return err
	}
	l.TLS = l.client.serverConfig(s.ClientAuth)
	if l.TLS.ClientAuth != tls.NoClientCert && !keyStore(s.TLS.Trust).given() {
		return fmt.Errorf("ssl.client.auth is %s, and without a trust store any public authority could vouch for a client; "+
			"set ssl.truststore.location", s.ClientAuth)
	}
	if l.rules, err = parseMappingRules(s.MappingRules); err != nil {
		return err
	}
	if s.DialsBrokers {
		return l.checkTrustsItself()
	}
	return nil
}

// checkTrustsItself finds at once what would otherwise keep the brokers from reaching each other.
func (l *Listener) checkTrustsItself() error {
	if err := l.client.checkTrustsItself(l.TLS.ClientAuth != tls.NoClientCert); err != nil {
		return fmt.Errorf("brokers connect to each other here, and ssl.truststore.* does not accept the broker's own certificate: %w", err)
	}
	return nil
}

// successor returns the listener that succeeds l under s, with its files read again. If SASL or TLS fails, that part
// stays as it was and the other changes, so that a bad certificate cannot keep a removed user in.
func (l *Listener) successor(s config.ListenerSecurity) (next *Listener, errs []error) {
	next = l
	reload := func(part func(*Listener, config.ListenerSecurity) error) {
		draft := *next
		if err := part(&draft, s); err != nil {
			errs = append(errs, fmt.Errorf("listener %s: %w", s.Name, err))
			return
		}
		next = &draft
	}
	if s.SASL {
		reload((*Listener).loadSASL)
	}
	if s.TLS != nil {
		reload((*Listener).reloadTLS)
	}
	return next, errs
}

// reloadTLS refuses a certificate that peers would not take for the present one's successor.
func (l *Listener) reloadTLS(s config.ListenerSecurity) error {
	previous := l.TLS
	if err := l.loadTLS(s); err != nil || previous == nil {
		return err
	}
	was, is := previous.Certificates[0].Leaf, l.TLS.Certificates[0].Leaf
	if !s.AllowDNChanges && !strings.EqualFold(was.Subject.String(), is.Subject.String()) {
		return fmt.Errorf("the new certificate is for %q, not %q; that takes a restart or ssl.allow.dn.changes", is.Subject, was.Subject)
	}
	dropsName := slices.ContainsFunc(was.DNSNames, func(name string) bool { return !slices.Contains(is.DNSNames, name) })
	dropsAddress := slices.ContainsFunc(was.IPAddresses, func(ip net.IP) bool { return !slices.ContainsFunc(is.IPAddresses, ip.Equal) })
	if !s.AllowSANChanges && (dropsName || dropsAddress) {
		return errors.New("the new certificate lacks a host that the present one has; that takes a restart or ssl.allow.san.changes")
	}
	return nil
}

// Principal returns whose certificate this is.
func (l *Listener) Principal(certificate *x509.Certificate) (string, error) {
	name, err := distinguishedName(certificate.RawSubject)
	user, mapErr := l.rules.apply(name)
	return UserPrefix + user, cmp.Or(err, mapErr)
}

// ForBrokers reports whether this is where brokers connect to each other.
func (l *Listener) ForBrokers() bool { return l.forBrokers }

// LogsInAs reports whether this broker logs in to the others as principal.
func (l *Listener) LogsInAs(principal string) bool {
	return l.login != nil && principal == l.login.principal()
}

// UsesSASL reports whether peers must log in.
func (l *Listener) UsesSASL() bool { return len(l.mechanisms) > 0 }

// Mechanisms returns the names of the SASL mechanisms that are enabled.
func (l *Listener) Mechanisms() []string {
	names := make([]string, len(l.mechanisms))
	for i, m := range l.mechanisms {
		names[i] = m.name
	}
	return names
}

func (l *Listener) mechanism(name string) *mechanism {
	if i := slices.IndexFunc(l.mechanisms, func(m mechanism) bool { return m.name == name }); i >= 0 {
		return &l.mechanisms[i]
	}
	return nil
}

// Begin starts a login, unless the mechanism is not enabled. A positive maxSession is how long the login holds.
func (l *Listener) Begin(name string, accounts Accounts) (exchange Exchange, maxSession time.Duration, enabled bool) {
	m := l.mechanism(name)
	if m == nil {
		return nil, 0, false
	}
	return m.begin(accounts), m.settings.MaxSession, true
}

// MaxRequestBytes returns the largest request of a login with a mechanism, which is "" before the handshake.
func (l *Listener) MaxRequestBytes(mechanism string) int {
	if m := l.mechanism(mechanism); m != nil {
		return cmp.Or(l.maxRequestBytes, m.maxRequestBytes)
	}
	return cmp.Or(l.maxRequestBytes, passwordRequestBytes)
}

// The reasons why a login no longer holds.
var (
	ErrPasswordChanged = errors.New("the password has changed")

	errUserGone     = errors.New("the user has been deleted")
	errTokenEnded   = errors.New("the delegation token has expired or been deleted")
	errMechanismOff = errors.New("the mechanism has been disabled")
)

// Recheck returns why what a peer once proved with a mechanism would not be accepted now, or nil.
func (l *Listener) Recheck(mechanism string, proved Identity, accounts Accounts) error {
	m := l.mechanism(mechanism)
	if m == nil {
		return errMechanismOff
	}
	return m.recheck(proved, accounts)
}

// HasPLAINUser reports whether any listener has a password for a user.
func (ls *Listeners) HasPLAINUser(name string) bool {
	for _, l := range ls.byName {
		if m := l.Load().mechanism(plainMechanism); m != nil && plainServer(m.settings.modules).password(name) != "" {
			return true
		}
	}
	return false
}
