package security

import (
	"context"
	"crypto/md5"
	"crypto/rand"
	"crypto/subtle"
	"errors"
	"fmt"
	"regexp"
	"strings"

	"github.com/twmb/franz-go/pkg/sasl"
	"golang.org/x/text/encoding/charmap"
)

// Every ZooKeeper server goes by this name in DIGEST-MD5.
const zooKeeperDigestURI = "zookeeper/zk-sasl-md5"

// DigestLogin is the client's side of DIGEST-MD5 (RFC 2831), ZooKeeper's only SASL mechanism besides Kerberos.
type DigestLogin struct{ user, password string }

// Name returns the mechanism's.
func (*DigestLogin) Name() string { return "DIGEST-MD5" }

// Authenticate begins a login, with an empty message.
func (d *DigestLogin) Authenticate(context.Context, string) (sasl.Session, []byte, error) {
	return &digestSession{login: d}, nil, nil
}

type digestSession struct {
	login  *DigestLogin
	verify func(proof []byte) error // nil before the challenge
}

func (s *digestSession) Challenge(message []byte) (done bool, response []byte, err error) {
	if s.verify != nil {
		return true, nil, s.verify(message)
	}
	response, s.verify, err = s.login.Respond(message)
	return false, response, err
}

// Respond answers the server's challenge. verify checks, by the server's last message, that it knows the password too.
func (d *DigestLogin) Respond(challenge []byte) (response []byte, verify func(proof []byte) error, err error) {
	return d.respond(digestDirectives(challenge), rand.Text(), zooKeeperDigestURI)
}

func (d *DigestLogin) respond(challenge map[string]string, ownNonce, uri string) ([]byte, func([]byte) error, error) {
	realm, nonce := challenge["realm"], challenge["nonce"]
	if nonce == "" || challenge["algorithm"] != "md5-sess" {
		return nil, nil, errors.New("the server does not offer DIGEST-MD5")
	}
	secret := md5.Sum([]byte(latin1IfPossible(d.user) + ":" + latin1IfPossible(realm) + ":" + latin1IfPossible(d.password)))
	session := md5.Sum(fmt.Appendf(nil, "%s:%s:%s", secret[:], nonce, ownNonce))
	sign := func(method string) string {
		request := md5.Sum([]byte(method + ":" + uri))
		return fmt.Sprintf("%x", md5.Sum(fmt.Appendf(nil, "%x:%s:00000001:%s:auth:%x", session, nonce, ownNonce, request)))
	}
	quote := strings.NewReplacer(`\`, `\\`, `"`, `\"`).Replace
	response := fmt.Appendf(nil, `charset=utf-8,username="%s",realm="%s",nonce="%s",nc=00000001,cnonce="%s",digest-uri="%s",response=%s,qop=auth`,
		quote(d.user), quote(realm), quote(nonce), ownNonce, uri, sign("AUTHENTICATE"))
	return response, func(proof []byte) error {
		if subtle.ConstantTimeCompare([]byte(digestDirectives(proof)["rspauth"]), []byte(sign(""))) != 1 {
			return errors.New("the server does not prove that it has the same password")
		}
		return nil
	}, nil
}

var (
	digestDirective = regexp.MustCompile(`(?s)([\w-]+)\s*=\s*(?:"((?:[^"\\]|\\.)*)"|([^,\s]*))`)
	quotedPair      = regexp.MustCompile(`(?s)\\(.)`)
)

// digestDirectives reads key=value,key="value".
func digestDirectives(message []byte) map[string]string {
	found := map[string]string{}
	for _, match := range digestDirective.FindAllStringSubmatch(string(message), -1) {
		found[strings.ToLower(match[1])] = quotedPair.ReplaceAllString(match[2], "$1") + match[3]
	}
	return found
}

// latin1IfPossible is how the RFC has names and passwords encoded before they are hashed.
func latin1IfPossible(text string) string {
	if encoded, err := charmap.ISO8859_1.NewEncoder().String(text); err == nil {
		return encoded
	}
	return text
}
