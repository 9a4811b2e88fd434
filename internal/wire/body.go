package wire

import (
	"fmt"
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// In StopReplica v4 Kafka puts the KRaft flag before the controller epoch and
// kmsg puts it after. These are the bounds of the five bytes that hold both.
const stopReplicaSwapFrom, stopReplicaSwapTo = 4, 9

func needsStopReplicaSwap(req kmsg.Request) bool {
	return req.Key() == kmsg.StopReplica.Int16() && req.GetVersion() >= 4
}

// ReadBody decodes a request body as Kafka encodes it, at req's version. Byte
// fields alias body; strings do not.
func ReadBody(req kmsg.Request, body []byte) error {
	if needsStopReplicaSwap(req) && len(body) >= stopReplicaSwapTo {
		body = slices.Clone(body)
		pair := body[stopReplicaSwapFrom:stopReplicaSwapTo]
		flag := pair[0]
		copy(pair, pair[1:])
		pair[4] = flag
	}
	if err := req.ReadFrom(body); err != nil {
		return fmt.Errorf("%w: %w", ErrMalformed, err)
	}
	return nil
}

// AppendBody encodes a request body as Kafka reads it, at req's version.
func AppendBody(dst []byte, req kmsg.Request) ([]byte, error) {
	start := len(dst)
	dst = req.AppendTo(slices.Grow(dst, 1))
	if dst == nil {
		return nil, fmt.Errorf("%s request has a field too long to encode", kmsg.NameForKey(req.Key()))
	}
	if needsStopReplicaSwap(req) {
		pair := dst[start+stopReplicaSwapFrom : start+stopReplicaSwapTo]
		flag := pair[4]
		copy(pair[1:], pair)
		pair[0] = flag
	}
	return dst, nil
}
