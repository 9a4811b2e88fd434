package checkcmd

import (
	"github.com/millrace-broker/millrace/internal/config"
	"github.com/millrace-broker/millrace/internal/security"
)

// checkKerberos reports on a listener whose keytab, rules and krb5.conf have loaded.
func (c *checker) checkKerberos(declared config.ListenerSecurity, l *security.Listener) {
	own := l.Kerberos()
	if own == nil {
		return
	}
	c.addf(levelOK, "listener %s: %q has keys for %q, and the default realm is %q",
		declared.Name, own.Keytab(), own.Name(), own.DefaultRealm())
	if err := l.CheckKerberosLogin(); err != nil && declared.DialsBrokers {
		c.addf(levelBroken, "listener %s: brokers could not log in to each other: %v", declared.Name, err)
	}
}
