package security

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/sasl"

	"github.com/millrace-broker/millrace/internal/config"
	"github.com/millrace-broker/millrace/internal/security/kerberos"
)

// GSSAPI is the name of the mechanism of Kerberos.
const GSSAPI = "GSSAPI"

const (
	kerberosModule = "com.sun.security.auth.module.Krb5LoginModule"
	// Tickets from Active Directory list their owner's groups, and reach 48,000 bytes.
	ticketRequestBytes = 64 << 10
)

// findKerberosModule returns nil if there is none.
func findKerberosModule(modules []loginModule) *loginModule {
	if i := slices.IndexFunc(modules, func(m loginModule) bool { return m.class == kerberosModule }); i >= 0 {
		return &modules[i]
	}
	return nil
}

// loadCredentials reads the keytab that a Krb5LoginModule names. previous may be nil.
func (m *loginModule) loadCredentials(profile string, previous *kerberos.Credentials) (*kerberos.Credentials, error) {
	isOn := func(option string) bool { return strings.EqualFold(m.options[option], "true") }
	source := kerberos.Source{Principal: m.options["principal"], Keytab: m.options["keyTab"], Profile: profile}
	if scheme, path, _ := strings.Cut(source.Keytab, ":"); strings.EqualFold(scheme, "file") {
		source.Keytab = path
	}
	const needed = "useKeyTab=true, keyTab and principal"
	switch {
	case isOn("useTicketCache") && !isOn("useKeyTab"):
		return nil, errors.New("the Krb5LoginModule has useTicketCache, and Millrace reads no ticket cache; give " + needed)
	case !isOn("useKeyTab") || source.Keytab == "" || source.Principal == "":
		return nil, errors.New("the Krb5LoginModule needs " + needed)
	}
	return kerberos.Load(source, previous)
}

// gssapiServer is a listener's side of Kerberos.
type gssapiServer struct {
	own   *kerberos.Credentials
	rules localRules
}

func loadGSSAPIAcceptor(s mechanismSettings, _ acceptor) (acceptor, error) {
	module := findKerberosModule(s.modules)
	if module == nil {
		return nil, fmt.Errorf("GSSAPI has no keytab; give a Krb5LoginModule in listener.name.%s.gssapi.sasl.jaas.config or "+
			"in section KafkaServer of the JAAS file, or set sasl.enabled.mechanisms to others", strings.ToLower(s.listener))
	}
	own, err := module.loadCredentials(s.Kerberos.Profile, nil)
	if err != nil {
		return nil, err
	}
	rules, err := parseLocalRules(s.Kerberos.Rules, own.DefaultRealm())
	if err != nil {
		return nil, err
	}
	return &gssapiServer{own, rules}, nil
}

func (s *gssapiServer) begin(Accounts) Exchange { return gssapiExchange{s.own.Accept(), s.rules} }

// recheck finds no fault: a broker does not learn what becomes of a principal, and as in Kafka a login outlasts its ticket.
func (*gssapiServer) recheck(Identity, Accounts) error { return nil }

// Kerberos returns the credentials for which the listener accepts tickets, or nil without GSSAPI.
func (l *Listener) Kerberos() *kerberos.Credentials {
	if server := l.gssapiServer(); server != nil {
		return server.own
	}
	return nil
}

func (l *Listener) gssapiServer() (server *gssapiServer) {
	if m := l.mechanism(GSSAPI); m != nil {
		server, _ = m.acceptor.(*gssapiServer)
	}
	return server
}

// CheckKerberosLogin returns why brokers with these settings could not log in to each other, as far as that is plain
// without asking the KDC.
func (l *Listener) CheckKerberosLogin() error {
	login, usesKerberos := l.login.(gssapiLogin)
	if !usesKerberos {
		return nil
	}
	_, unmapped := l.gssapiServer().rules.apply(login.own.Name())
	return cmp.Or(login.own.CheckKDC(), unmapped)
}

type gssapiExchange struct {
	acceptor *kerberos.Acceptor
	rules    localRules
}

func (e gssapiExchange) Step(_ context.Context, message []byte) ([]byte, *Identity, error) {
	reply, client, err := e.acceptor.Step(message)
	if client == nil {
		return reply, nil, err
	}
	user, err := e.rules.apply(*client)
	if err != nil {
		return nil, nil, err
	}
	return nil, &Identity{Principal: UserPrefix + user}, nil
}

// gssapiLogin is the client's side of Kerberos.
type gssapiLogin struct {
	own     *kerberos.Credentials
	service string
	user    string // as this broker's rules map own; empty if they do not
}

func loadGSSAPILogin(s mechanismSettings, previous ownLogin) (ownLogin, error) {
	module := findKerberosModule(s.modules)
	if module == nil {
		return nil, noLoginError("a Krb5LoginModule, unless sasl.mechanism is set to another than GSSAPI")
	}
	former, _ := previous.(gssapiLogin)
	own, err := module.loadCredentials(s.Kerberos.Profile, former.own)
	if err != nil {
		return nil, err
	}
	service, err := serviceName(module, s.Kerberos)
	if err != nil {
		return nil, err
	}
	rules, err := parseLocalRules(s.Kerberos.Rules, own.DefaultRealm())
	if err != nil {
		return nil, err
	}
	user, _ := rules.apply(own.Name()) // the rules of the server decide
	return gssapiLogin{own, service, user}, nil
}

func serviceName(module *loginModule, settings config.Kerberos) (string, error) {
	name := cmp.Or(module.options["serviceName"], settings.ServiceName)
	switch {
	case name == "":
		return "", noLoginError("a serviceName, unless sasl.kerberos.service.name is set")
	case settings.ServiceName != "" && settings.ServiceName != name:
		return "", fmt.Errorf("sasl.kerberos.service.name is %.100q, but the JAAS module's serviceName is %.100q", settings.ServiceName, name)
	}
	return name, nil
}

func (gssapiLogin) Name() string { return GSSAPI }

func (l gssapiLogin) principal() string {
	if l.user == "" {
		return ""
	}
	return UserPrefix + l.user
}

func (l gssapiLogin) Authenticate(ctx context.Context, address string) (sasl.Session, []byte, error) {
	initiator, token, err := l.own.Initiate(ctx, l.service, address)
	return gssapiSession{initiator}, token, err
}

type gssapiSession struct{ initiator *kerberos.Initiator }

func (s gssapiSession) Challenge(offer []byte) (done bool, choice []byte, err error) {
	choice, err = s.initiator.Finish(offer)
	return true, choice, err
}
