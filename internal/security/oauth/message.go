package oauth

import (
	"errors"
	"strings"
)

// separator ends each part of a client's first message, and is all of its answer to a refusal.
const separator = "\x01"

// Refusal is what a server sends in place of success. It keeps the cause from the peer.
const Refusal = `{"status":"invalid_token"}`

var (
	errMalformed = errors.New("the OAUTHBEARER message is malformed")
	saslNames    = strings.NewReplacer("=2C", ",", "=3D", "=")
)

// ParseMessage reads a client's first message: n,[a=NAME],^Aauth=Bearer TOKEN^A[key=value^A]^A, where ^A is byte 1.
// It ignores the extensions.
func ParseMessage(message string) (token, actingFor string, err error) {
	header, pairs, _ := strings.Cut(message, ","+separator)
	name, isGS2 := strings.CutPrefix(header, "n,")
	actingFor, named := strings.CutPrefix(name, "a=")
	pairs, ended := strings.CutSuffix(pairs, separator+separator)
	if !isGS2 || !ended || name != "" && !named {
		return "", "", errMalformed
	}
	for pair := range strings.SplitSeq(pairs, separator) {
		if value, isAuth := strings.CutPrefix(pair, "auth="); isAuth {
			if token, ok := CutBearer(value); ok {
				return token, saslNames.Replace(actingFor), nil
			}
		}
	}
	return "", "", errMalformed
}

// CutBearer returns the token in the value of an Authorization header.
func CutBearer(authorization string) (token string, ok bool) {
	scheme, token, _ := strings.Cut(authorization, " ")
	token = strings.TrimLeft(token, " ")
	return token, strings.EqualFold(scheme, "Bearer") && token != ""
}
