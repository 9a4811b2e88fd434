package kerberos

import (
	"encoding/binary"
	"errors"
	"fmt"
	"time"

	"github.com/oiweiwei/gokrb5.fork/v9/iana"
	"github.com/oiweiwei/gokrb5.fork/v9/iana/flags"
	"github.com/oiweiwei/gokrb5.fork/v9/iana/keyusage"
	"github.com/oiweiwei/gokrb5.fork/v9/iana/msgtype"
	"github.com/oiweiwei/gokrb5.fork/v9/messages"
	"github.com/oiweiwei/gokrb5.fork/v9/types"
)

// Acceptor is the server's side of one login.
type Acceptor struct {
	own   *Credentials
	stage stage

	// From the first message.
	client   Name
	key      key
	sequence uint32
}

type stage int

const (
	awaitingTicket stage = iota
	awaitingEmpty
	awaitingChoice
	ended
)

// Accept begins a login to the principal of c. Tickets for the keytab's other principals are refused.
func (c *Credentials) Accept() *Acceptor { return &Acceptor{own: c} }

// Step answers the client's next message. After the last it returns who the client is, and no reply.
func (a *Acceptor) Step(message []byte) (reply []byte, client *Name, err error) {
	at := a.stage
	a.stage = ended // unless this step leads to another
	switch at {
	case awaitingTicket:
		reply, err = a.answerTicket(message)
	case awaitingEmpty:
		reply, err = a.offerLayers()
	case awaitingChoice:
		// An authorization id may follow the choice. As in Kafka, it counts for nothing.
		if err = fromInitiator.checkLayers(a.key, message); err == nil {
			client = &a.client
		}
	case ended:
		err = errors.New("the login is over")
	}
	return reply, client, err
}

func (a *Acceptor) answerTicket(token []byte) ([]byte, error) {
	message, err := unframeToken(kindAPReq, token)
	if err != nil {
		return nil, err
	}
	var request messages.APReq
	if err := decode("the AP-REQ", request.Unmarshal, message); err != nil {
		return nil, err
	}
	ticket, err := a.own.openTicket(request.Ticket)
	if err != nil {
		return nil, err
	}
	a.client = Name{ticket.CName.NameString, ticket.CRealm}
	if err := a.client.check(); err != nil {
		return nil, err
	}
	reply, err := a.answerAuthenticator(ticket, request.EncryptedAuthenticator)
	if err != nil {
		return nil, fmt.Errorf("%.200q: %w", a.client, err)
	}
	return reply, nil
}

func (c *Credentials) openTicket(sealed messages.Ticket) (*messages.EncTicketPart, error) {
	if service := (Name{sealed.SName.NameString, sealed.Realm}); !service.is(c.name) {
		return nil, fmt.Errorf("the ticket is for %.200q, not %q", service, c.name)
	}
	keys, readErr := c.keytab.current()
	plain, err := keys.decrypt(sealed.EncPart, keyusage.KDC_REP_TICKET)
	if err != nil && readErr != nil {
		return nil, fmt.Errorf("the ticket: %w; %w", err, readErr)
	}
	if err != nil {
		return nil, fmt.Errorf("the ticket: %w", err)
	}
	ticket := new(messages.EncTicketPart)
	return ticket, decode("the ticket", ticket.Unmarshal, plain)
}

func (a *Acceptor) answerAuthenticator(ticket *messages.EncTicketPart, sealed types.EncryptedData) ([]byte, error) {
	sessionKey, err := newKey(ticket.Key)
	if err != nil {
		return nil, fmt.Errorf("the session key: %w", err)
	}
	plain, err := sessionKey.decrypt(sealed, keyusage.AP_REQ_AUTHENTICATOR)
	if err != nil {
		return nil, fmt.Errorf("the authenticator: %w", err)
	}
	var proof types.Authenticator
	if err := decode("the authenticator", proof.Unmarshal, plain); err != nil {
		return nil, err
	}
	if claimed := (Name{proof.CName.NameString, proof.CRealm}); !claimed.is(a.client) {
		return nil, fmt.Errorf("the authenticator claims to be from %.200q", claimed)
	}
	if proof.Cksum.CksumType != gssChecksumType || len(proof.Cksum.Checksum) < gssChecksumBytes {
		return nil, errors.New("the authenticator was not made for GSSAPI")
	}
	a.key, a.sequence = sessionKey, uint32(proof.SeqNumber)
	if len(proof.SubKey.KeyValue) > 0 {
		if a.key, err = newKey(proof.SubKey); err != nil {
			return nil, fmt.Errorf("the subkey: %w", err)
		}
	}
	sentAt := proof.CTime.Add(time.Duration(proof.Cusec) * time.Microsecond)
	if err := checkTimes(ticket, sentAt, a.own.skew); err != nil {
		return nil, err
	}
	if err := a.own.replays.admit(a.client.String(), sealed.Cipher, sentAt, a.own.skew); err != nil {
		return nil, err
	}
	if binary.LittleEndian.Uint32(proof.Cksum.Checksum[gssFlagsPosition:])&gssMutual == 0 {
		return a.offerLayers()
	}
	a.stage = awaitingEmpty
	return mutualReply(sessionKey, messages.EncAPRepPart{CTime: proof.CTime, Cusec: proof.Cusec, SequenceNumber: int64(a.sequence)})
}

func checkTimes(ticket *messages.EncTicketPart, sentAt time.Time, skew time.Duration) error {
	switch off := time.Since(sentAt).Abs(); {
	case off > skew:
		return fmt.Errorf("the client's clock is off by %v, and clockskew is %v", off.Round(time.Second), skew)
	case ticket.Flags.At(flags.Invalid) == 1 || time.Until(ticket.StartTime) > skew:
		return errors.New("the ticket is not valid yet")
	case time.Since(ticket.EndTime) > skew:
		return fmt.Errorf("the ticket expired at %s", ticket.EndTime.Format(time.RFC3339))
	}
	return nil
}

func mutualReply(sessionKey key, part messages.EncAPRepPart) ([]byte, error) {
	plain, err := part.Marshal()
	if err != nil {
		return nil, err
	}
	reply := messages.APRep{PVNO: iana.PVNO, MsgType: msgtype.KRB_AP_REP}
	if reply.EncPart, err = sessionKey.encrypt(plain, keyusage.AP_REP_ENCPART); err != nil {
		return nil, err
	}
	message, err := reply.Marshal()
	if err != nil {
		return nil, err
	}
	return frameToken(kindAPRep, message)
}

func (a *Acceptor) offerLayers() ([]byte, error) {
	a.stage = awaitingChoice
	return fromAcceptor.wrap(a.key, uint64(a.sequence), []byte(noSecurityLayer))
}
