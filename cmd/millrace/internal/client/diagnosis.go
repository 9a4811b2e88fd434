package client

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"net"
	"strings"
	"syscall"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/millrace-broker/millrace/internal/security"
	"github.com/millrace-broker/millrace/internal/security/oauth"
)

// A broker closes the connection of a client that uses the wrong security protocol, and sends no error. To find the
// cause, the functions here try the other protocol on the same address. They send no secret.

func (r *Route) dialFailure(ctx context.Context, address string, err error) error {
	if op, ok := errors.AsType[*net.OpError](err); ok && op.Op == "dial" {
		return fmt.Errorf("cannot reach a broker at %s: %s", address, reason(err))
	}
	if _, ok := errors.AsType[x509.UnknownAuthorityError](err); ok {
		return fmt.Errorf("the certificate of %s is not trusted; name its authority with ssl.truststore.location in --command-config", address)
	}
	if r.speaksPlainText(ctx, address) {
		return fmt.Errorf("%s does not use TLS; set security.protocol to PLAINTEXT or SASL_PLAINTEXT, or use another port", address)
	}
	if isAlert(err) {
		return r.apiVersionsFailure(ctx, address, err)
	}
	return fmt.Errorf("TLS with %s failed: %s", address, reason(errors.Unwrap(err)))
}

func (r *Route) apiVersionsFailure(ctx context.Context, address string, err error) error {
	switch {
	case r.security.TLS == nil && r.speaksTLS(ctx, address):
		return fmt.Errorf("%s uses TLS; set security.protocol to SSL or SASL_SSL in --command-config", address)
	case r.security.TLS == nil || !isAlert(err) && !isHangUp(err):
		return fmt.Errorf("%s accepts connections, but does not answer as a Kafka broker: %s", address, reason(err))
	case r.security.TLS.HasCertificate():
		return fmt.Errorf("%s ended the TLS connection; it may not trust the certificate in ssl.keystore.location", address)
	}
	return fmt.Errorf("%s ended the TLS connection; it may want a certificate, from ssl.keystore.location in --command-config", address)
}

func (r *Route) loginFailure(address string, err error) error {
	switch {
	case errors.Is(err, kerr.SaslAuthenticationFailed) && r.security.Login.Name() == oauth.Mechanism:
		return fmt.Errorf("%s refused the token; its log says why", address)
	case errors.Is(err, kerr.SaslAuthenticationFailed) && r.security.Login.Name() == security.GSSAPI:
		return fmt.Errorf("%s refused the Kerberos ticket; its log says why", address)
	case errors.Is(err, kerr.SaslAuthenticationFailed):
		return fmt.Errorf("%s refused the %s login; check the username and password in sasl.jaas.config", address, r.security.Login.Name())
	case errors.Is(err, kerr.IllegalSaslState):
		return fmt.Errorf("%s takes no login; set security.protocol to PLAINTEXT or SSL, or use another port", address)
	}
	return fmt.Errorf("log in to %s with %s: %w", address, r.security.Login.Name(), Refusal(errors.Unwrap(err), offeredMechanisms(err)))
}

// offeredMechanisms picks the broker's mechanisms out of a refused handshake.
func offeredMechanisms(err error) string {
	if offer, ok := errors.AsType[*security.MechanismError](err); ok {
		return "it offers only " + strings.Join(offer.Offered, " and ")
	}
	return ""
}

func (r *Route) requestFailure(ctx context.Context, address string, err error) error {
	if r.security.Login == nil {
		if offered := r.mechanismsOf(ctx, address); len(offered) > 0 {
			return fmt.Errorf("%s needs a login with %s; set security.protocol, sasl.mechanism and sasl.jaas.config in --command-config",
				address, strings.Join(offered, " or "))
		}
	}
	return fmt.Errorf("%s does not list its brokers: %s", address, reason(err))
}

func (r *Route) speaksPlainText(ctx context.Context, address string) bool {
	conn, err := r.connect(ctx, address)
	if err != nil {
		return false
	}
	broker := r.clientOn(conn)
	defer broker.Close()
	_, err = kmsg.NewPtrApiVersionsRequest().RequestWith(ctx, broker)
	return err == nil
}

func (r *Route) speaksTLS(ctx context.Context, address string) bool {
	conn, err := r.connect(ctx, address)
	if err != nil {
		return false
	}
	defer func() { _ = conn.Close() }() // nothing was sent that could be lost
	err = tls.Client(conn, &tls.Config{ServerName: hostOf(address), RootCAs: x509.NewCertPool()}).HandshakeContext(ctx)
	_, showedCertificate := errors.AsType[*tls.CertificateVerificationError](err)
	return showedCertificate || isAlert(err)
}

func (r *Route) mechanismsOf(ctx context.Context, address string) []string {
	conn, err := r.dial(ctx, address)
	if err != nil {
		return nil
	}
	broker := r.clientOn(conn)
	defer broker.Close()
	offer, err := (&kmsg.SASLHandshakeRequest{Version: 1}).RequestWith(ctx, broker)
	if err != nil {
		return nil
	}
	return offer.SupportedMechanisms
}

// isAlert reports whether the peer sent a TLS alert.
func isAlert(err error) bool {
	op, ok := errors.AsType[*net.OpError](err)
	return ok && op.Op == "remote error"
}

func isHangUp(err error) bool {
	return errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) ||
		errors.Is(err, syscall.ECONNRESET) || errors.Is(err, syscall.EPIPE)
}

// reason describes a network error without the addresses that Go puts into it.
func reason(err error) string {
	if dns, ok := errors.AsType[*net.DNSError](err); ok {
		return "the host name does not resolve: " + dns.Err
	}
	if late, ok := errors.AsType[net.Error](err); ok && late.Timeout() {
		return "no answer in time"
	}
	if isHangUp(err) {
		return "it closed the connection"
	}
	if errno, ok := errors.AsType[syscall.Errno](err); ok {
		return errno.Error()
	}
	return err.Error()
}
