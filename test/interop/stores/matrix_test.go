//go:build integration

// Package stores holds Millrace to Java's verdict on key stores and certificates.
package stores

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"net"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/millrace-broker/millrace/internal/config"
	"github.com/millrace-broker/millrace/internal/security"
	"github.com/millrace-broker/millrace/test/internal/harness"
)

const host = "kafka-1.broker.test" // never looked up

// roles says in which roles a certificate is accepted.
type roles int

const (
	asServer roles = 1 << iota
	asClient
	never  roles = 0
	always       = asServer | asClient
)

// row is a key store, and the trust store of whoever is shown its certificate. A missing one is the usual one.
type row struct {
	name        string
	keys, trust store
	java        roles
	// differs is set where Millrace's verdict is not Java's.
	differs *difference
}

// difference is one that the manual lists.
type difference struct {
	millrace roles
	cause    string // a part of the error, if Millrace refuses
}

func refused(cause string) *difference { return &difference{never, cause} }

var accepted = &difference{millrace: always}

func TestStoresGetJavasVerdict(t *testing.T) {
	w := newWorkshop(t)
	usual := end{w.jks(w.leaf), w.trusting(w.root)}
	java, millrace := javaTLS{w}, millraceTLS{t}
	for _, r := range slices.Concat(w.javaFormats(), w.opensslFormats(), w.pemFormats(), w.keyRows(), w.chainRows(), w.leafRows()) {
		shows, checks := end{cmp.Or(r.keys, usual.keys), usual.trust}, end{usual.keys, cmp.Or(r.trust, usual.trust)}
		for role, ends := range map[roles][2]end{asServer: {shows, checks}, asClient: {checks, shows}} {
			expect := func(pair string, server, client implementation, want roles, cause string) {
				err := connect(server, client, ends[0], ends[1])
				if (err == nil) != (want&role != 0) || err != nil && !strings.Contains(err.Error(), cause) {
					t.Errorf("%s, as the %s's, %s: got %.300v", r.name, map[roles]string{asServer: "server", asClient: "client"}[role], pair, err)
				}
			}
			expect("Java to Java", java, java, r.java, "")
			if r.differs != nil {
				expect("Millrace to Millrace", millrace, millrace, r.differs.millrace, r.differs.cause)
				continue
			}
			expect("Millrace to Millrace", millrace, millrace, r.java, "")
			expect("Java to Millrace", millrace, java, r.java, "")
			expect("Millrace to Java", java, millrace, r.java, "")
		}
	}
}

// store is the settings of a key store or a trust store.
type store struct{ kind, path, password, keyPassword string }

// end is one end of a connection.
type end struct{ keys, trust store }

type implementation interface {
	// serve takes one connection on loopback, demands a certificate, and sends a byte. wait tells why it did not, if known.
	serve(end) (port string, wait func() error, err error)
	// dial connects, even if its stores do not load, and reads that byte.
	dial(port string, e end) error
}

func connect(server, client implementation, serverEnd, clientEnd end) error {
	port, wait, err := server.serve(serverEnd)
	if err != nil {
		return err
	}
	err = client.dial(port, clientEnd)
	return errors.Join(wait(), err)
}

type javaTLS struct{ *workshop }

func (e end) properties() []string {
	all := []string{
		"ssl.keystore.type=" + e.keys.kind, "ssl.keystore.location=" + e.keys.path,
		"ssl.keystore.password=" + e.keys.password, "ssl.key.password=" + e.keys.keyPassword,
		"ssl.truststore.type=" + e.trust.kind, "ssl.truststore.location=" + e.trust.path,
		"ssl.truststore.password=" + e.trust.password,
	}
	return slices.DeleteFunc(all, func(setting string) bool { return strings.HasSuffix(setting, "=") })
}

func (j javaTLS) serve(e end) (port string, wait func() error, err error) {
	port, err = j.ask(append([]string{"serve"}, e.properties()...)...)
	return port, func() error { return nil }, err
}

func (j javaTLS) dial(port string, e end) error {
	_, err := j.ask(append([]string{"dial", port, host}, e.properties()...)...)
	return err
}

type millraceTLS struct{ t *testing.T }

func (e end) settings() *config.TLS {
	return &config.TLS{
		Keys:      config.KeyStore{Setting: "ssl.keystore", Location: e.keys.path, Password: e.keys.password, KeyPassword: e.keys.keyPassword},
		Trust:     config.KeyStore{Setting: "ssl.truststore", Location: e.trust.path, Password: e.trust.password},
		Protocols: []string{"TLSv1.2", "TLSv1.3"},
		CheckHost: true,
	}
}

func (m millraceTLS) serve(e end) (port string, wait func() error, err error) {
	l, errs := security.LoadListener(config.ListenerSecurity{TLS: e.settings(), ClientAuth: "required", MappingRules: "DEFAULT"})
	if errs != nil {
		return "", nil, errors.Join(errs...)
	}
	socket, err := tls.Listen("tcp", "127.0.0.1:0", l.TLS)
	harness.Check(m.t, err)
	served := make(chan error, 1)
	go func() {
		conn, err := socket.Accept()
		if err == nil {
			_, err = conn.Write([]byte{1})
			_ = conn.Close() // the client may have gone
		}
		served <- errors.Join(err, socket.Close())
	}()
	_, port, err = net.SplitHostPort(socket.Addr().String())
	return port, func() error { return <-served }, err
}

func (m millraceTLS) dial(port string, e end) error {
	plain, err := net.Dial("tcp", "127.0.0.1:"+port)
	harness.Check(m.t, err)
	defer func() { _ = plain.Close() }() // a failed handshake has closed it
	harness.Check(m.t, plain.SetDeadline(time.Now().Add(harness.Patience)))
	client, err := security.NewClientTLS(e.settings())
	if err != nil {
		return err
	}
	conn, err := client.Handshake(context.Background(), plain, host)
	if err == nil {
		_, err = conn.Read(make([]byte, 1))
	}
	return err
}
