package kerberos

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"strconv"
	"strings"
	"time"

	"github.com/oiweiwei/gokrb5.fork/v9/iana/errorcode"
	"github.com/oiweiwei/gokrb5.fork/v9/messages"
)

const (
	kdcPort          = "88"
	kdcTimeout       = 3 * time.Second // for one request to one KDC
	maxKDCReplyBytes = 128 << 10
)

// ErrRefused marks an answer of the KDC, as opposed to a failure to reach it.
var ErrRefused = errors.New("the KDC refuses")

// refusal is a KRB-ERROR.
type refusal struct {
	code int32
	data []byte
}

func (r *refusal) Error() string { return fmt.Sprintf("%v: %s", ErrRefused, errorcode.Lookup(r.code)) }
func (r *refusal) Unwrap() error { return ErrRefused }

func isRefusal(err error, code int32) bool {
	r, ok := errors.AsType[*refusal](err)
	return ok && r.code == code
}

// ask tries a realm's KDCs in turn until one answers, each with TCP and then each with UDP.
func (c *Credentials) ask(ctx context.Context, realm string, encode func() ([]byte, error)) ([]byte, error) {
	request, err := encode()
	if err != nil {
		return nil, err
	}
	servers, err := c.profile.findKDCs(ctx, realm)
	if err != nil {
		return nil, err
	}
	var firstFailure error
	attempts := uint32(2 * len(servers))
	start := c.tickets.failedAttempts.Load()
	for i := range attempts {
		attempt := int((start + i) % attempts)
		network := []string{"tcp", "udp"}[attempt/len(servers)]
		reply, err := askOne(ctx, network, servers[attempt%len(servers)], request)
		if err == nil || errors.Is(err, ErrRefused) {
			return reply, err
		}
		c.tickets.failedAttempts.Store(start + i + 1)
		if firstFailure == nil {
			firstFailure = err
		}
		if ctx.Err() != nil {
			break
		}
	}
	return nil, fmt.Errorf("no KDC of %s answers: %w", realm, firstFailure)
}

// findKDCs returns at least one address.
func (p profile) findKDCs(ctx context.Context, realm string) ([]string, error) {
	servers := p.listedKDCs(realm)
	if len(servers) == 0 && p.allows("dns_lookup_kdc") {
		_, records, _ := net.DefaultResolver.LookupSRV(ctx, "kerberos", "tcp", realm+".") // a failure leaves none
		for _, record := range records {
			servers = append(servers, net.JoinHostPort(record.Target, strconv.Itoa(int(record.Port))))
		}
	}
	if len(servers) == 0 {
		return nil, errNoKDC(realm)
	}
	return servers, nil
}

func errNoKDC(realm string) error {
	return fmt.Errorf("no KDC of %s is known; name one under [realms] in krb5.conf", realm)
}

// CheckKDC returns an error if krb5.conf gives no way to find the KDC of the principal's realm.
func (c *Credentials) CheckKDC() error {
	if len(c.profile.listedKDCs(c.name.Realm)) == 0 && !c.profile.allows("dns_lookup_kdc") {
		return errNoKDC(c.name.Realm)
	}
	return nil
}

func (p profile) listedKDCs(realm string) (servers []string) {
	for _, value := range p["realms "+realm+" kdc"] {
		value, _, _ = strings.Cut(value, "#")
		for server := range strings.FieldsSeq(strings.ReplaceAll(value, ",", " ")) {
			server = strings.TrimPrefix(strings.TrimPrefix(server, "tcp/"), "udp/")
			if strings.Contains(server, "/") { // the URL of a proxy
				continue
			}
			if _, _, err := net.SplitHostPort(server); err != nil {
				server = net.JoinHostPort(strings.Trim(server, "[]"), kdcPort)
			}
			servers = append(servers, server)
		}
	}
	return servers
}

func askOne(ctx context.Context, network, server string, request []byte) ([]byte, error) {
	ctx, cancel := context.WithTimeout(ctx, kdcTimeout)
	defer cancel()
	conn, err := new(net.Dialer).DialContext(ctx, network, server)
	if err != nil {
		return nil, err
	}
	defer func() { _ = conn.Close() }() // the reply is whole or of no use
	defer context.AfterFunc(ctx, func() { _ = conn.SetDeadline(time.Unix(1, 0)) })()
	roundTrip := streamRoundTrip
	if network == "udp" {
		roundTrip = datagramRoundTrip
	}
	reply, err := roundTrip(conn, request)
	if err != nil {
		return nil, err
	}
	return reply, refusalIn(reply)
}

// refusalIn returns nil unless the reply is a KRB-ERROR.
func refusalIn(reply []byte) error {
	var answer messages.KRBError
	if isError := decode("the error", answer.Unmarshal, reply) == nil; !isError {
		return nil
	}
	if answer.ErrorCode == errorcode.KRB_ERR_RESPONSE_TOO_BIG || answer.ErrorCode == errorcode.KDC_ERR_SVC_UNAVAILABLE {
		return errors.New(errorcode.Lookup(answer.ErrorCode)) // TCP, or another KDC, may do better
	}
	return &refusal{answer.ErrorCode, answer.EData}
}

func streamRoundTrip(conn io.ReadWriter, request []byte) ([]byte, error) {
	if _, err := conn.Write(append(binary.BigEndian.AppendUint32(nil, uint32(len(request))), request...)); err != nil {
		return nil, err
	}
	var size uint32
	if err := binary.Read(conn, binary.BigEndian, &size); err != nil {
		return nil, err
	}
	if size > maxKDCReplyBytes {
		return nil, fmt.Errorf("a reply claims %d bytes: is this a KDC?", size)
	}
	reply := make([]byte, size)
	_, err := io.ReadFull(conn, reply)
	return reply, err
}

func datagramRoundTrip(conn io.ReadWriter, request []byte) ([]byte, error) {
	if _, err := conn.Write(request); err != nil {
		return nil, err
	}
	reply := make([]byte, 64<<10)
	n, err := conn.Read(reply)
	return reply[:n], err
}
