package security

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/sasl"

	"github.com/millrace-broker/millrace/internal/config"
	"github.com/millrace-broker/millrace/internal/security/oauth"
)

// The largest request before a login, unless sasl.server.max.receive.size is set.
const passwordRequestBytes = 16 << 10

// mechanismTable has an entry for each SASL mechanism.
var mechanismTable = []mechanismEntry{
	{plainMechanism, plainModule, passwordRequestBytes, loadPlainAcceptor, loadPlainLogin},
	{SHA256.String(), scramModule, passwordRequestBytes, SHA256.loadAcceptor, SHA256.loadLogin},
	{SHA512.String(), scramModule, passwordRequestBytes, SHA512.loadAcceptor, SHA512.loadLogin},
	{GSSAPI, kerberosModule, ticketRequestBytes, loadGSSAPIAcceptor, loadGSSAPILogin},
	{oauth.Mechanism, oauthModule, tokenRequestBytes, loadOAuthAcceptor, loadOAuthLogin},
}

// mechanismEntry is all that sets one mechanism apart. Its functions may read files, but they do not use the network,
// start a goroutine or change previous: they also run to try out settings, and the result is then dropped.
type mechanismEntry struct {
	name            string
	module          string // the class of its JAAS login module
	maxRequestBytes int
	// loadAcceptor returns a listener's side. previous is nil, or the one that it succeeds, whose state it may share.
	loadAcceptor func(s mechanismSettings, previous acceptor) (acceptor, error)
	// loadLogin returns how a broker or a command logs in, or a [noLoginError]. previous is as above.
	loadLogin func(s mechanismSettings, previous ownLogin) (ownLogin, error)
}

// mechanismSettings is what a mechanism is loaded from.
type mechanismSettings struct {
	config.Mechanism
	listener string // empty for a command
	modules  []loginModule
	// staticModules reads those that dynamic settings replace. It is nil if they replace none.
	staticModules func() ([]loginModule, error)
}

// acceptor is a listener's side of one mechanism. It is safe for concurrent use.
type acceptor interface {
	begin(accounts Accounts) Exchange
	// recheck returns why what a peer once proved would not be accepted now, or nil. It must not block.
	recheck(proved Identity, accounts Accounts) error
}

// ownLogin is a client's side of one mechanism. If a session's Challenge is done and returns a message as well, that
// is sent, and the server's reply awaited.
type ownLogin interface {
	sasl.Mechanism
	// principal returns who the login is for, or "" if that is not known. It must not block.
	principal() string
}

// refresher is an acceptor or an ownLogin with background work. The goroutine is that of [Listeners.Refresh], so
// there is nothing to close.
type refresher interface {
	// refresh does whatever has become due.
	refresh(ctx context.Context) error
}

// noLoginError says that the settings name nobody to log in as. It completes "the JAAS module needs".
type noLoginError string

func (e noLoginError) Error() string { return "sasl.jaas.config must give " + string(e) }

// MechanismNames returns the SASL mechanisms that Millrace has.
func MechanismNames() []string {
	names := make([]string, len(mechanismTable))
	for i, entry := range mechanismTable {
		names[i] = entry.name
	}
	return names
}

func findMechanism(name string) (*mechanismEntry, error) {
	i := slices.IndexFunc(mechanismTable, func(entry mechanismEntry) bool { return entry.name == name })
	if i < 0 {
		return nil, fmt.Errorf("%.40q, which Millrace lacks; choose from %s", name, strings.Join(MechanismNames(), ", "))
	}
	return &mechanismTable[i], nil
}

// mechanism is one of a listener's ways to log in.
type mechanism struct {
	*mechanismEntry
	acceptor
	settings mechanismSettings
}

// loadMechanisms returns the mechanisms that succeed l's under s.
func (l *Listener) loadMechanisms(s config.ListenerSecurity) ([]mechanism, error) {
	if len(s.Mechanisms) == 0 {
		return nil, errors.New("sasl.enabled.mechanisms is empty")
	}
	mechanisms := make([]mechanism, len(s.Mechanisms))
	for i, enabled := range s.Mechanisms {
		entry, err := findMechanism(enabled.Name)
		if err != nil {
			return nil, fmt.Errorf("sasl.enabled.mechanisms includes %w", err)
		}
		modules, err := loadModules(enabled.JAAS, s.Name, enabled.Name)
		if err != nil {
			return nil, err
		}
		m := mechanism{mechanismEntry: entry, settings: mechanismSettings{Mechanism: enabled, listener: s.Name, modules: modules}}
		if enabled.JAAS != enabled.StaticJAAS {
			m.settings.staticModules = func() ([]loginModule, error) { return loadModules(enabled.StaticJAAS, s.Name, enabled.Name) }
		}
		if previous := l.mechanism(enabled.Name); previous != nil {
			m.acceptor = previous.acceptor
		}
		if m.acceptor, err = entry.loadAcceptor(m.settings, m.acceptor); err != nil {
			return nil, err
		}
		mechanisms[i] = m
	}
	return mechanisms, nil
}

func loadModules(from config.JAAS, listener, mechanism string) ([]loginModule, error) {
	key := strings.ToLower("listener.name." + listener + "." + mechanism + ".sasl.jaas.config")
	return readModules(from, key, strings.ToLower(listener)+".KafkaServer", "KafkaServer")
}
