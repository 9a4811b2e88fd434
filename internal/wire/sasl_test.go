package wire

import (
	"bytes"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"
)

func FuzzReadSASLMessage(f *testing.F) {
	f.Add([]byte("\x00ann\x00secret"))
	f.Fuzz(func(t *testing.T, data []byte) {
		req := kmsg.SASLAuthenticateRequest{SASLAuthBytes: data}
		req.UnknownTags.Set(7, data)
		for req.Version = range req.MaxVersion() + 1 {
			_, _ = ReadSASLMessage(data, req.Version) // any bytes, and no panic
			body := req.AppendTo(nil)
			if got, err := ReadSASLMessage(body, req.Version); err != nil || !bytes.Equal(got, data) {
				t.Errorf("v%d: got %q, %v; want %q", req.Version, got, err, data)
			}
			if _, err := ReadSASLMessage(body[:len(body)-1], req.Version); err == nil {
				t.Errorf("v%d: a truncated request is accepted", req.Version)
			}
		}
	})
}
