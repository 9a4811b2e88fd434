package wire

import (
	"context"
	"encoding/binary"
	"errors"
	"io"
	"net"
	"os"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// scriptedClient talks to a peer that answers the nth connection's first request with the nth reply, if any.
func scriptedClient(replies ...string) *Client {
	return NewClient(ClientOptions{Timeout: time.Minute, Dial: func(context.Context) (net.Conn, error) {
		if len(replies) == 0 {
			return nil, os.ErrNotExist
		}
		near, far := net.Pipe()
		go func(reply string) {
			var size uint32
			_ = binary.Read(far, binary.BigEndian, &size)
			_, _ = io.CopyN(io.Discard, far, int64(size))
			_, _ = io.Copy(far, io.MultiReader(strings.NewReader(reply), far))
		}(replies[0])
		replies = replies[1:]
		return near, nil
	}})
}

func TestAClientDialsAgainAfterEachKindOfFailure(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		client := scriptedClient(
			"",                 // silence
			"\x7f\xff\xff\xff", // a size that nothing follows
			"\xff\xff\xff\xff", // a negative size
			"\x00\x00\x00\x06\x00\x00\x00\x63\x00\x00",  // another request's answer
			"\x00\x00\x00\x06\x00\x00\x00\x05\x00\x00!", // more than the answer
			"\x00\x00\x00\x06\x00\x00\x00\x06\x00\x1b",
		)
		defer client.Close()
		for _, want := range []error{context.DeadlineExceeded, context.DeadlineExceeded, ErrMalformed, ErrMalformed, ErrMalformed} {
			if _, err := client.Request(t.Context(), &kmsg.HeartbeatRequest{}); !errors.Is(err, want) {
				t.Errorf("got %v, want %v", err, want)
			}
		}
		if resp, err := new(kmsg.HeartbeatRequest).RequestWith(t.Context(), client); err != nil || resp.ErrorCode != 27 {
			t.Errorf("got %+v, %v", resp, err)
		}
	})
}

func TestARequestTooNewForTheBrokerIsNotSent(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		client := scriptedClient("\x00\x00\x00\x10\x00\x00\x00\x01\x00\x00\x00\x00\x00\x01\x00\x18\x00\x00\x00\x03") // key 24, v0 to v3
		client.options.AskVersions = true
		defer client.Close()
		for _, req := range []kmsg.Request{&kmsg.AddPartitionsToTxnRequest{Version: 4}, &kmsg.HeartbeatRequest{}} {
			if _, err := client.Request(t.Context(), req); !errors.Is(err, kerr.UnsupportedVersion) {
				t.Errorf("%T: got %v", req, err)
			}
		}
	})
}

func TestCloseInterruptsARequest(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		client := scriptedClient("")
		failed := make(chan error, 1)
		go func() { _, err := client.Request(t.Context(), &kmsg.HeartbeatRequest{}); failed <- err }()
		synctest.Wait()
		client.Close()
		if err := <-failed; !errors.Is(err, context.Canceled) {
			t.Errorf("the request in flight got %v", err)
		}
		if _, err := client.Request(t.Context(), &kmsg.HeartbeatRequest{}); !errors.Is(err, net.ErrClosed) {
			t.Errorf("a later request got %v", err)
		}
	})
}
