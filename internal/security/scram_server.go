package security

import (
	"context"
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"crypto/subtle"
	"encoding/base64"
	"errors"
	"fmt"
	"strings"
)

// scramServer is the server's side of RFC 5802. It is not a library's, because Kafka's
// clients need two things that none has: the tokenauth extension, and a nonce sent twice.
type scramServer struct {
	mechanism SCRAM
	accounts  Accounts

	// Set by the first message.
	identity   Identity
	credential Credential
	header     string
	nonce      string
	transcript string
}

// maxNonceBytes is far above any client's. The nonce is sent back, and kept until the login ends.
const maxNonceBytes = 1 << 10

var (
	errMalformedSCRAM = errors.New("the SCRAM message is malformed")
	saslNames         = strings.NewReplacer("=2C", ",", "=3D", "=")
)

func (m SCRAM) loadAcceptor(mechanismSettings, acceptor) (acceptor, error) { return m, nil }

func (m SCRAM) begin(accounts Accounts) Exchange {
	return &scramServer{mechanism: m, accounts: accounts}
}

func (m SCRAM) recheck(proved Identity, accounts Accounts) error {
	if proved.DelegationToken == "" {
		credential, _ := accounts.User(m, proved.user())
		return proved.checkSecret(credential.StoredKey)
	}
	if _, _, valid := accounts.Token(m, proved.DelegationToken); !valid {
		return errTokenEnded
	}
	return nil
}

func (s *scramServer) Step(_ context.Context, message []byte) ([]byte, *Identity, error) {
	if s.nonce == "" {
		reply, err := s.challenge(string(message))
		return []byte(reply), nil, err
	}
	reply, err := s.verify(string(message))
	if err != nil {
		return nil, nil, err
	}
	return []byte(reply), &s.identity, nil
}

// challenge answers n,[a=name],n=name,r=nonce[,extensions].
func (s *scramServer) challenge(message string) (string, error) {
	parts := strings.SplitN(message, ",", 3)
	if len(parts) < 3 || parts[0] != "n" && parts[0] != "y" || !strings.HasPrefix(parts[2], "n=") {
		return "", errMalformedSCRAM
	}
	fields := attributes(parts[2])
	name := saslNames.Replace(fields.get("n"))
	if name == "" || fields.get("r") == "" || len(fields.get("r")) > maxNonceBytes {
		return "", errMalformedSCRAM
	}
	if parts[1] != "" && parts[1] != "a="+fields.get("n") {
		return "", errActingForAnother(name)
	}
	var found bool
	if strings.EqualFold(fields.get("tokenauth"), "true") {
		s.credential, s.identity, found = s.accounts.Token(s.mechanism, name)
	} else {
		s.credential, found = s.accounts.User(s.mechanism, name)
		s.identity = Identity{Principal: UserPrefix + name, secretDigest: sha256.Sum256(s.credential.StoredKey)}
	}
	if !found {
		return "", fmt.Errorf("%.100q is no user with a %s credential, and no valid token", name, s.mechanism)
	}
	s.header, s.nonce = parts[0]+","+parts[1]+",", fields.get("r")+rand.Text()
	reply := fmt.Sprintf("r=%s,s=%s,i=%d", s.nonce, toBase64(s.credential.Salt), s.credential.Iterations)
	s.transcript = parts[2] + "," + reply
	return reply, nil
}

// verify answers c=header,r=nonce,p=proof.
func (s *scramServer) verify(message string) (string, error) {
	signed, encodedProof, _ := strings.Cut(message, ",p=")
	proof, err := base64.StdEncoding.DecodeString(encodedProof)
	fields := attributes(signed)
	// Before 2.6.1, librdkafka puts its own nonce in front once more.
	if err != nil || fields.get("c") != toBase64([]byte(s.header)) || !strings.HasSuffix(fields.get("r"), s.nonce) {
		return "", errMalformedSCRAM
	}
	transcript := s.transcript + "," + signed
	clientKey := s.mechanism.sign(s.credential.StoredKey, transcript)
	if len(proof) != len(clientKey) {
		return "", errMalformedSCRAM
	}
	subtle.XORBytes(clientKey, clientKey, proof)
	if !hmac.Equal(s.mechanism.digest(clientKey), s.credential.StoredKey) {
		return "", fmt.Errorf("wrong password for %.100q", s.identity.Principal)
	}
	return "v=" + toBase64(s.mechanism.sign(s.credential.ServerKey, transcript)), nil
}
