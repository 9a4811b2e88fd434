package zookeeper

import (
	"encoding/binary"
	"errors"
	"fmt"
)

// The body of a SASL request, and of its reply, is | length (4) | token |. A length of -1 means no token.
const (
	opSASL            = 102
	saslXID           = 1 // any will do: the library has sent no request yet
	maxSASLReplyBytes = 4096
)

var errLoginRefused = errors.New("ZooKeeper refuses the login from the JAAS file")

// logIn runs between the server's handshake and the library's sight of it. So no request
// of the library can overtake the login, and the holding back of replies cannot stall it.
func (l *link) logIn() error {
	challenge, err := l.exchangeToken(nil)
	if err != nil {
		return err
	}
	response, verify, err := l.login.Respond(challenge)
	if err != nil {
		return fmt.Errorf("%w: %w", errLoginRefused, err)
	}
	proof, err := l.exchangeToken(response)
	if err != nil {
		return err
	}
	if err := verify(proof); err != nil {
		return fmt.Errorf("%w: %w", errLoginRefused, err)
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
		return nil, fmt.Errorf("%w with error %d; check its username and password", errLoginRefused, code)
	}
	return reply[min(len(reply), lengthBytes+minFrameBytes+lengthBytes):], nil
}
