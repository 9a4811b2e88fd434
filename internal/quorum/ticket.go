package quorum

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"math/big"
	"slices"
	"time"
)

// TicketSuffix ends the server name that a raft connection asks for.
const TicketSuffix = ".raft.invalid"

// Ticket is a key that both ends of a TLS connection hold.
//
// etcd makes its own connections, and can use neither a key store nor our rules for peers. So a voter makes a ticket
// at each start, and gives it to the others on its presences. They admit its raft connections for as long as those last.
type Ticket []byte

// NewTicket returns a random one.
func NewTicket() Ticket { return Ticket(rand.Text() + rand.Text()) }

func (t Ticket) key() ed25519.PrivateKey {
	seed := sha256.Sum256(slices.Concat([]byte("millrace-quorum/1 key "), t))
	return ed25519.NewKeyFromSeed(seed[:])
}

// Name is the ticket's server name, which gives nothing away.
func (t Ticket) Name() string {
	sum := sha256.Sum256(t.key().Public().(ed25519.PublicKey))
	return fmt.Sprintf("%x%s", sum[:16], TicketSuffix)
}

// certificate is the same for every holder, and valid whatever a clock says.
func (t Ticket) certificate() (tls.Certificate, error) {
	key := t.key()
	template := &x509.Certificate{
		SerialNumber: big.NewInt(1), DNSNames: []string{t.Name()},
		NotBefore: time.Date(1950, 1, 1, 0, 0, 0, 0, time.UTC), NotAfter: time.Date(9999, 1, 1, 0, 0, 0, 0, time.UTC),
	}
	der, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	return tls.Certificate{Certificate: [][]byte{der}, PrivateKey: key}, err
}

// PEM returns the certificate and the key, for etcd.
func (t Ticket) PEM() (certificate, key []byte, err error) {
	pair, err := t.certificate()
	if err != nil {
		return nil, nil, err
	}
	key, err = x509.MarshalPKCS8PrivateKey(pair.PrivateKey)
	return pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: pair.Certificate[0]}),
		pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key}), err
}

// MutualTLS returns either end of a connection that shows the first of some tickets, and takes any of them from its peer.
func MutualTLS(tickets ...Ticket) (*tls.Config, error) {
	own, err := tickets[0].certificate()
	var keys []ed25519.PublicKey
	for _, t := range tickets {
		keys = append(keys, t.key().Public().(ed25519.PublicKey))
	}
	return &tls.Config{
		MinVersion: tls.VersionTLS13, Certificates: []tls.Certificate{own}, SessionTicketsDisabled: true,
		ClientAuth: tls.RequireAnyClientCert, InsecureSkipVerify: true, // The handshake proves the key, and that is checked here.
		VerifyConnection: func(state tls.ConnectionState) error {
			if !slices.ContainsFunc(keys, func(key ed25519.PublicKey) bool { return key.Equal(state.PeerCertificates[0].PublicKey) }) {
				return errors.New("the peer does not hold the quorum's secret")
			}
			return nil
		},
	}, err
}
