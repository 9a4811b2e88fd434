package network

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
)

// RefusalError ends a connection and is logged, rate-limited by its Cause.
type RefusalError struct {
	// Cause comes from a fixed set; what the peer chose belongs in Detail.
	Cause  string
	Detail error
}

// Refuse returns a RefusalError with a formatted detail.
func Refuse(cause, format string, args ...any) *RefusalError {
	return &RefusalError{Cause: cause, Detail: fmt.Errorf(format, args...)}
}

func (r *RefusalError) Error() string { return r.Cause + ": " + r.Detail.Error() }

func (r *RefusalError) Unwrap() error { return r.Detail }

var errIdle = errors.New("idle for longer than connections.max.idle.ms")

var httpOpenings = []string{"GET ", "HEAD", "POST", "PUT ", "DELE", "OPTI", "PATC", "CONN", "TRAC", "PRI "}

// refuseSize explains an impossible size prefix. Most are another protocol's first bytes.
func refuseSize(prefix []byte, size, limit int) *RefusalError {
	switch {
	case slices.Contains(httpOpenings, string(prefix)):
		return Refuse("HTTP request on a Kafka listener", "the connection opened with %q", prefix)
	case bytes.HasPrefix(prefix, []byte{0x16, 0x03}):
		return Refuse("TLS handshake on a plaintext listener", "check the client's security.protocol")
	case size > limit:
		return Refuse("request too large", "%d bytes, and socket.request.max.bytes is %d", size, limit)
	default:
		return Refuse("invalid request size", "the size prefix is %d", size)
	}
}
