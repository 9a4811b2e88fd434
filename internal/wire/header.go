package wire

import (
	"fmt"

	"github.com/twmb/franz-go/pkg/kbin"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// Header opens every request.
type Header struct {
	Key           kmsg.Key
	Version       int16
	CorrelationID int32
	ClientID      string
}

// ReadHeader splits a request frame, without its size prefix, into header and
// body. flexible says whether this version of the request has tagged fields.
func ReadHeader(frame []byte, flexible bool) (Header, []byte, error) {
	d := newDecoder(frame, false) // the client id keeps its old form in every version
	h := Header{Key: kmsg.Key(d.Int16()), Version: d.Int16(), CorrelationID: d.Int32()}
	if h.Key != kmsg.ControlledShutdown || h.Version != 0 {
		h.ClientID = d.clientID()
	}
	d.flexible = flexible
	d.skipTags()
	if err := d.finish(); err != nil {
		return h, nil, fmt.Errorf("request header: %w", err)
	}
	return h, d.Src, nil
}

// AppendResponseHeader appends what stands between a response's size and its body.
func AppendResponseHeader(dst []byte, key kmsg.Key, correlationID int32, flexible bool) []byte {
	dst = kbin.AppendInt32(dst, correlationID)
	return encoding{hasResponseTags(key, flexible)}.noTags(dst)
}

func readResponseHeader(frame []byte, key kmsg.Key, flexible bool) (correlationID int32, body []byte, err error) {
	d := newDecoder(frame, hasResponseTags(key, flexible))
	correlationID = d.Int32()
	d.skipTags()
	return correlationID, d.Src, d.finish()
}

// An ApiVersions response must be readable before versions are agreed.
func hasResponseTags(key kmsg.Key, flexible bool) bool {
	return flexible && key != kmsg.ApiVersions
}
