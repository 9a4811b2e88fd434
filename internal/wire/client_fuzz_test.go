package wire

import (
	"bytes"
	"context"
	"io"
	"net"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// cannedConn answers whatever it is sent with the same bytes.
type cannedConn struct {
	net.Conn
	answer io.Reader
}

func (c cannedConn) Read(p []byte) (int, error) { return c.answer.Read(p) }
func (cannedConn) Write(p []byte) (int, error)  { return len(p), nil }
func (cannedConn) Close() error                 { return nil }

func FuzzPeerResponses(f *testing.F) {
	f.Add([]byte{0, 0, 0, 6, 0, 0, 0, 1, 0, 0}, uint8(kmsg.UpdateMetadata), uint8(0))
	f.Add([]byte{0, 0, 0, 17, 0, 0, 0, 1, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 1, 0}, uint8(kmsg.Fetch), uint8(15))
	f.Add([]byte{127, 255, 255, 255}, uint8(kmsg.AlterPartition), uint8(3))
	f.Fuzz(func(t *testing.T, answer []byte, key, version uint8) {
		req := kmsg.RequestForKey(int16(key))
		if req == nil {
			return
		}
		req.SetVersion(int16(version) % (req.MaxVersion() + 1))
		client := NewClient(ClientOptions{Timeout: time.Minute, Dial: func(context.Context) (net.Conn, error) {
			return cannedConn{answer: bytes.NewReader(answer)}, nil
		}})
		defer client.Close()
		if resp, err := client.Request(t.Context(), req); err == nil && resp.Key() != req.Key() {
			t.Errorf("a %T answers a %T", resp, req)
		}
	})
}
