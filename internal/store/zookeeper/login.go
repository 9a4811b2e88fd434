package zookeeper

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"

	"github.com/twmb/franz-go/pkg/sasl"
)

// The body of a SASL request, and of its reply, is | length (4) | token |. A length of -1 means no token.
const (
	opSASL            = 102
	saslXID           = 1 // any will do: the library has sent no request yet
	maxSASLReplyBytes = 4096
)

var errLoginRefused = errors.New("ZooKeeper refuses the login from the JAAS file")

// login is one that has begun, with its first token.
type login struct {
	sasl.Session
	first []byte
}

// beginLogin may have to ask a KDC for a ticket. Without a login it returns nil.
func (d *dialer) beginLogin(server string) (*login, error) {
	if d.login == nil {
		return nil, nil
	}
	ctx, cancel := context.WithTimeout(d.ctx, d.timeout)
	defer cancel()
	session, first, err := d.login.Authenticate(ctx, server)
	if err != nil {
		return nil, err
	}
	return &login{session, first}, nil
}

// logIn runs between the server's handshake and the library's sight of it. So no request
// of the library can overtake the login, and the holding back of replies cannot stall it.
func (l *link) logIn() error {
	token := l.login.first
	for done := false; !done || len(token) > 0; {
		reply, err := l.exchangeToken(token)
		if err != nil || done { // only the reply to the last token of Kerberos tells the outcome
			return err
		}
		if done, token, err = l.login.Challenge(reply); err != nil {
			return fmt.Errorf("%w: %w", errLoginRefused, err)
		}
	}
	return nil
}

func (l *link) exchangeToken(token []byte) ([]byte, error) {
	var request []byte
	for _, field := range []int{12 + len(token), saslXID, opSASL, len(token)} {
		request = binary.BigEndian.AppendUint32(request, uint32(field))
	}
	if _, err := l.Conn.Write(append(request, token...)); err != nil {
		return nil, err
	}
	reply, err := l.readFrame(maxSASLReplyBytes)
	if err != nil {
		return nil, fmt.Errorf("SASL login: %w", err)
	}
	if code := int32(binary.BigEndian.Uint32(reply[16:])); code != 0 {
		return nil, fmt.Errorf("%w with error %d; check its password or its principal", errLoginRefused, code)
	}
	return reply[min(len(reply), lengthBytes+minFrameBytes+lengthBytes):], nil
}
