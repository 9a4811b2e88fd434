package naming

import (
	"crypto/rand"
	"encoding/base64"
	"fmt"
)

// NewID returns a random topic or cluster id. Like Kafka's, it is a version 4 UUID, which rules
// out the reserved values 0 and 1, and its text never starts with a hyphen.
func NewID() [16]byte {
	for {
		var id [16]byte
		_, _ = rand.Read(id[:]) // Documented never to fail.
		id[6] = id[6]&0x0f | 0x40
		id[8] = id[8]&0x3f | 0x80
		if FormatID(id)[0] != '-' {
			return id
		}
	}
}

// FormatID returns an id as 22 characters of URL-safe base64.
func FormatID(id [16]byte) string { return base64.RawURLEncoding.EncodeToString(id[:]) }

// ParseID is the inverse of [FormatID].
func ParseID(text string) ([16]byte, error) {
	raw, err := base64.RawURLEncoding.DecodeString(text)
	if err != nil || len(raw) != 16 {
		return [16]byte{}, fmt.Errorf("%.40q is not an id of 22 URL-safe base64 characters", text)
	}
	return [16]byte(raw), nil
}
