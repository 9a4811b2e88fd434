package kerberos

import (
	"cmp"
	"time"
)

// Source says who to be.
type Source struct {
	Principal string // in the default realm, unless it names one
	Keytab    string
	// Profile is the path of krb5.conf, or several with colons between them. The default is /etc/krb5.conf.
	Profile string
}

// Credentials are a principal's keys, with which it accepts logins and makes its own.
type Credentials struct {
	source  Source
	name    Name
	profile profile
	skew    time.Duration
	keytab  *keytabFile
	replays *replayCache
	tickets *ticketCache
}

// Load reads krb5.conf and the keytab. It does not ask the KDC. The tickets of previous, which may be nil, are kept if
// it has the same source.
func Load(source Source, previous *Credentials) (*Credentials, error) {
	p, err := loadProfile(source.Profile)
	if err != nil {
		return nil, err
	}
	name, err := parseName(source.Principal, p.defaultRealm())
	if err != nil {
		return nil, err
	}
	c := &Credentials{source: source, name: name, profile: p, skew: p.clockSkew(), replays: sharedReplays}
	c.keytab = &keytabFile{path: source.Keytab, owner: name}
	if _, err := c.keytab.current(); err != nil {
		return nil, err
	}
	c.tickets = new(ticketCache)
	if previous != nil && previous.source == source && previous.name.is(name) {
		c.tickets = previous.tickets
	}
	return c, nil
}

// Name returns whose credentials these are.
func (c *Credentials) Name() Name { return c.name }

// Keytab returns the path of the keys.
func (c *Credentials) Keytab() string { return c.source.Keytab }

// DefaultRealm returns that of krb5.conf, or else the principal's own.
func (c *Credentials) DefaultRealm() string { return cmp.Or(c.profile.defaultRealm(), c.name.Realm) }
