package zookeeper

import (
	"crypto/tls"
	"errors"
	"net"
	"testing"

	"github.com/millrace-broker/millrace/internal/config"
	"github.com/millrace-broker/millrace/internal/security/securitytest"
)

// An address in the CN is the one part of ZooKeeper's own host check that needs no look-up.
func TestABrokerChecksTheHostAsZooKeepersClientDoes(t *testing.T) {
	authority := securitytest.NewAuthority(t)
	options, err := BrokerOptions(config.ZooKeeper{TLS: &config.TLS{
		Trust: config.KeyStore{Location: authority.TrustStore(securitytest.PEM)}, Protocols: []string{"TLSv1.3"}, CheckHost: true,
	}})
	listener, listenErr := tls.Listen("tcp", "127.0.0.1:0", authority.Client(authority.IssueWithoutHosts("127.0.0.1")))
	if err := errors.Join(err, listenErr); err != nil {
		t.Fatal(err)
	}
	served := make(chan error)
	go func() {
		conn, err := listener.Accept()
		if err == nil {
			err = conn.(*tls.Conn).Handshake()
			_ = conn.Close() // the client may have gone
		}
		served <- errors.Join(err, listener.Close())
	}()
	conn, err := net.Dial("tcp", listener.Addr().String())
	if err != nil {
		t.Fatal(err)
	}
	_, err = options.TLS.Handshake(t.Context(), conn, "127.0.0.1")
	if err := errors.Join(err, <-served, conn.Close()); err != nil {
		t.Error(err)
	}
}
