package node

import (
	"context"
	"crypto/pbkdf2"
	"crypto/sha256"
	"crypto/sha512"
	"crypto/tls"
	"errors"
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/sasl"
	"github.com/twmb/franz-go/pkg/sasl/plain"

	"github.com/millrace-broker/millrace/internal/security"
	"github.com/millrace-broker/millrace/internal/security/securitytest"
)

// loginSettings make the only listener one of protocol, with every mechanism, and with PLAIN users for [plainLogin].
func loginSettings(tb testing.TB, protocol string, further ...string) []string {
	tb.Helper()
	return append([]string{
		"listeners=" + protocol + "://127.0.0.1:0", "security.inter.broker.protocol=" + protocol,
		"sasl.enabled.mechanisms=PLAIN,SCRAM-SHA-256,SCRAM-SHA-512", "sasl.mechanism.inter.broker.protocol=PLAIN",
		"connection.failed.authentication.delay.ms=0",
		"millrace.jaas.file=" + securitytest.WriteFile(tb, `KafkaServer {
			org.apache.kafka.common.security.scram.ScramLoginModule required;
			org.apache.kafka.common.security.plain.PlainLoginModule required username=ann password="ann-secret"
				user_ann="ann-secret" user_bob="bob-secret" user_eve="eve-secret";
		};`),
	}, further...)
}

func startLoginBroker(t *testing.T, settings ...string) *testBroker {
	t.Helper()
	return startBroker(t, loginSettings(t, "SASL_PLAINTEXT", settings...)...)
}

func storeSettings(authority *securitytest.Authority, format securitytest.Format, further ...string) []string {
	return slices.Concat([]string{
		"ssl.keystore.location=" + authority.Issue("broker").KeyStore(format), "ssl.keystore.password=" + securitytest.Password,
		"ssl.truststore.location=" + authority.TrustStore(format), "ssl.truststore.password=" + securitytest.Password,
	}, further)
}

func plainLogin(user string) sasl.Mechanism {
	return plain.Auth{User: user, Pass: user + "-secret"}.AsMechanism()
}

// Request implements [kmsg.Requestor].
func (c rawConn) Request(_ context.Context, req kmsg.Request) (kmsg.Response, error) {
	resp := req.ResponseKind()
	c.send(framed(req))
	c.receive(0, resp)
	return resp, nil
}

func (c rawConn) overTLS(config *tls.Config) rawConn { return rawConn{tls.Client(c.Conn, config), c.t} }

// logIn returns the broker's last answer, and its error.
func (c rawConn) logIn(mechanism sasl.Mechanism) (last *kmsg.SASLAuthenticateResponse, err error) {
	c.t.Helper()
	offer := ask[*kmsg.SASLHandshakeResponse](c.t, c, 1, &kmsg.SASLHandshakeRequest{Mechanism: mechanism.Name()})
	if err := kerr.ErrorForCode(offer.ErrorCode); err != nil {
		return nil, err
	}
	session, message, err := mechanism.Authenticate(c.t.Context(), "")
	for done := false; !done && err == nil; {
		last = ask[*kmsg.SASLAuthenticateResponse](c.t, c, 2, &kmsg.SASLAuthenticateRequest{SASLAuthBytes: message})
		if err = kerr.ErrorForCode(last.ErrorCode); err == nil {
			done, message, err = session.Challenge(last.SASLAuthBytes)
		}
	}
	return last, err
}

func (c rawConn) as(mechanism sasl.Mechanism) rawConn {
	c.t.Helper()
	_, err := c.logIn(mechanism)
	must(c.t, err)
	return c
}

func (c rawConn) wantRefused(mechanism sasl.Mechanism, want *kerr.Error) {
	c.t.Helper()
	if _, err := c.logIn(mechanism); !errors.Is(err, want) {
		c.t.Fatalf("logging in with %s: got %v, want %v", mechanism.Name(), err, want)
	}
	c.wantClosed()
}

func (c rawConn) wantServed() {
	c.t.Helper()
	if resp := ask[*kmsg.MetadataResponse](c.t, c, 12, kmsg.NewPtrMetadataRequest()); len(resp.Brokers) == 0 {
		c.t.Error("Metadata lists no broker")
	}
}

type upsertion = kmsg.AlterUserSCRAMCredentialsRequestUpsertion

func scramCredential(tb testing.TB, user, password string, mechanism security.SCRAM) upsertion {
	tb.Helper()
	hash := sha512.New
	if mechanism == security.SHA256 {
		hash = sha256.New
	}
	salted, err := pbkdf2.Key(hash, password, []byte("salt"), security.MinIterations, hash().Size())
	must(tb, err)
	return upsertion{Name: user, Mechanism: int8(mechanism), Iterations: security.MinIterations, Salt: []byte("salt"), SaltedPassword: salted}
}

// setCredentials takes the credentials of one user.
func setCredentials(tb testing.TB, to kmsg.Requestor, credentials ...upsertion) (errorCode int16) {
	tb.Helper()
	return ask[*kmsg.AlterUserSCRAMCredentialsResponse](tb, to, 0, &kmsg.AlterUserSCRAMCredentialsRequest{Upsertions: credentials}).Results[0].ErrorCode
}
