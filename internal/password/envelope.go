package password

import (
	"encoding/base64"
	"errors"
	"fmt"
	"strconv"
	"strings"
)

// envelope is an encrypted password with all that is needed to open it, except the secret.
type envelope struct {
	Scheme
	salt, iv, sealed []byte
	length           int // of the password, in UTF-16 units
	tagBits          int // only with GCM
}

func (e *envelope) String() string {
	encode := base64.StdEncoding.EncodeToString
	text := fmt.Sprintf(
		"encryptedPassword:%s,salt:%s,initializationVector:%s,keyFactoryAlgorithm:%s,cipherAlgorithm:%s,keyLength:%d,iterations:%d,passwordLength:%d",
		encode(e.sealed), encode(e.salt), encode(e.iv), e.KeyFactory, e.Cipher, e.KeyBits, e.Iterations, e.length)
	if e.tagBits != 0 {
		text += ",authenticationTagLength:" + strconv.Itoa(e.tagBits)
	}
	return text
}

func parseEnvelope(text string) (*envelope, error) {
	fields := map[string]string{"keyFactoryAlgorithm": defaultKeyFactory, "authenticationTagLength": "0"}
	for pair := range strings.SplitSeq(text, ",") {
		name, value, _ := strings.Cut(pair, ":")
		fields[strings.TrimSpace(name)] = strings.TrimSpace(value)
	}
	valid := true
	number := func(name string) int {
		n, err := strconv.Atoi(fields[name])
		valid = valid && err == nil
		return n
	}
	data := func(name string) []byte {
		decoded, err := base64.StdEncoding.DecodeString(fields[name])
		valid = valid && err == nil && len(decoded) > 0
		return decoded
	}
	e := &envelope{
		Scheme: Scheme{fields["keyFactoryAlgorithm"], fields["cipherAlgorithm"], number("keyLength"), number("iterations")},
		salt:   data("salt"), iv: data("initializationVector"), sealed: data("encryptedPassword"),
		length: number("passwordLength"), tagBits: number("authenticationTagLength"),
	}
	if !valid {
		return nil, errors.New("it is not in the form of an encrypted password")
	}
	return e, nil
}
