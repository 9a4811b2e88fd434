//go:build integration

package interop

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/millrace-broker/millrace/internal/security/kerberos"
	"github.com/millrace-broker/millrace/internal/security/kerberos/kerberostest"
	"github.com/millrace-broker/millrace/internal/security/securitytest"
	"github.com/millrace-broker/millrace/test/internal/harness"
)

func loadCredentials(t *testing.T, principal, keytab, profile string) *kerberos.Credentials {
	t.Helper()
	c, err := kerberos.Load(kerberos.Source{Principal: principal, Keytab: keytab, Profile: profile}, nil)
	harness.Check(t, err)
	return c
}

func presentTicket(t *testing.T, client, server *kerberos.Credentials, host string) {
	t.Helper()
	initiator, token, err := client.Initiate(t.Context(), "kafka", host)
	harness.Check(t, err)
	offer, _, err := server.Accept().Step(token)
	harness.Check(t, err)
	_, err = initiator.Finish(offer)
	harness.Check(t, err)
}

func TestTicketsFromMITsKDC(t *testing.T) {
	kdc := kerberostest.Start(t)
	load := func(principal string) *kerberos.Credentials {
		return loadCredentials(t, principal, kdc.Keytab(principal), kdc.Config)
	}
	for _, cipher := range []string{"aes128-sha1", "aes256-sha1", "aes128-sha2", "aes256-sha2"} {
		for _, principal := range []string{cipher, "kafka/" + cipher} {
			kdc.Admin("addprinc", "-randkey", "-e", cipher+":normal", principal)
		}
		kdc.Admin("setstr", "kafka/"+cipher, "session_enctypes", cipher)
		presentTicket(t, load(cipher), load("kafka/"+cipher), cipher)
	}

	client, server := load("alice"), load("kafka/localhost")
	presentTicket(t, client, server, "127.0.0.1:9092")
	if _, _, err := client.Initiate(t.Context(), "kafka", "unknown"); !errors.Is(err, kerberos.ErrRefused) {
		t.Errorf("for an unknown service: %v", err)
	}

	// The first KDC's port is closed.
	profile, err := os.ReadFile(kdc.Config)
	harness.Check(t, err)
	twoKDCs := strings.Replace(string(profile), "    kdc = ", "kdc = "+harness.FreeAddr(t)+"\nkdc = ", 1)
	presentTicket(t, loadCredentials(t, "alice", kdc.Keytab("alice"), securitytest.WriteFile(t, twoKDCs)), server, "localhost")

	kdc.Stop()
	presentTicket(t, client, server, "127.0.0.1:9092")
}

// sendBare sends a token as Sarama does, without a handshake or a request around it.
func sendBare(t *testing.T, conn net.Conn, token []byte) {
	t.Helper()
	_, err := conn.Write(append(binary.BigEndian.AppendUint32(nil, uint32(len(token))), token...))
	harness.Check(t, err)
}

func receiveBare(conn net.Conn) ([]byte, error) {
	var size uint32
	if err := binary.Read(conn, binary.BigEndian, &size); err != nil {
		return nil, err
	}
	return io.ReadAll(io.LimitReader(conn, int64(size)))
}

func TestKerberosWithoutAHandshakeAndItsReplay(t *testing.T) {
	realm := harness.StartRealm(t)
	broker := harness.NewBroker(t, harness.Millrace, nil)
	first, second := broker.Offer("FIRST", realm.Login()), broker.Offer("SECOND", realm.Login())
	broker.Start()
	dial := func(addr string) net.Conn {
		conn, err := new(net.Dialer).DialContext(t.Context(), "tcp", addr)
		harness.Check(t, err)
		t.Cleanup(func() { harness.Check(t, conn.Close()) })
		harness.Check(t, conn.SetDeadline(time.Now().Add(harness.Patience)))
		return conn
	}
	initiator, token, err := loadCredentials(t, harness.PlainUser, realm.UserKeytab, realm.Config).Initiate(t.Context(), "kafka", first)
	harness.Check(t, err)

	conn := dial(first)
	sendBare(t, conn, append(token, make([]byte, 60<<10)...)) // as large as a ticket with many groups
	offer, err := receiveBare(conn)
	harness.Check(t, err)
	choice, err := initiator.Finish(offer)
	harness.Check(t, err)
	sendBare(t, conn, choice)
	const metadataRequest, correlationID = "\x00\x03\x00\x00%s\xff\xff\x00\x00\x00\x00", "mine"
	sendBare(t, conn, fmt.Appendf(nil, metadataRequest, correlationID))
	if reply, err := receiveBare(conn); err != nil || !strings.HasPrefix(string(reply), correlationID) {
		t.Errorf("the first reply after the login is %q, %v", reply, err)
	}

	wantRefused := func(when, addr string) {
		conn := dial(addr)
		sendBare(t, conn, token)
		if reply, err := receiveBare(conn); !errors.Is(err, io.EOF) {
			t.Errorf("a replay %s gets %q, %v", when, reply, err)
		}
	}
	wantRefused("at once", first)
	wantRefused("on another listener", second)
	broker.Stop()
	broker.Start()
	wantRefused("after a restart", first)
}
