package zookeeper

// What needs a real ZooKeeper is tested in test/cluster.

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"io"
	"log/slog"
	"net"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/goleak"

	"github.com/millrace-broker/millrace/internal/sched"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func TestParseConnect(t *testing.T) {
	for connect, want := range map[string]string{
		"a":                   "a:2181 ",
		"a:1 , b:2 ,":         "a:1,b:2 ",
		"a:1,b/kafka/prod":    "a:1,b:2181 /kafka/prod",
		"a:1/":                "a:1 ",
		"a:1/kafka/":          "a:1 /kafka",
		"[::1],[::2]:3/kafka": "[::1]:2181,[::2]:3 /kafka",
	} {
		servers, chroot, err := parseConnect(connect)
		if got := strings.Join(servers, ",") + " " + chroot; err != nil || got != want {
			t.Errorf("%q: got %q, %v; want %q", connect, got, err, want)
		}
	}
	for _, connect := range []string{"", "/kafka", "a:", ":1", "a:0", "a:65536", "a:x", "a b:1", "::1", "a/b//c", "a/..", "zk://a:1"} {
		if servers, chroot, err := parseConnect(connect); err == nil {
			t.Errorf("%q was taken for %q and %q", connect, servers, chroot)
		}
	}
}

func FuzzParseConnect(f *testing.F) {
	f.Add("a:1,[::1]/kafka")
	f.Fuzz(func(t *testing.T, connect string) {
		servers, chroot, err := parseConnect(connect)
		if err != nil {
			return
		}
		again, chrootAgain, err := parseConnect(strings.Join(servers, ",") + chroot + "/")
		if err != nil || !slices.Equal(servers, again) || chroot != chrootAgain {
			t.Errorf("%q, %q came back as %q, %q, %v", servers, chroot, again, chrootAgain, err)
		}
	})
}

func frame(words ...uint32) []byte {
	data := binary.BigEndian.AppendUint32(nil, uint32(4*len(words)))
	for _, word := range words {
		data = binary.BigEndian.AppendUint32(data, word)
	}
	return data
}

var (
	handshake = frame(0, 6000, 0, 1, 0)
	reply     = frame(1, 0, 7, 0)
)

// linkFrom returns a link whose server sends input and then hangs up.
func linkFrom(t *testing.T, input []byte) *link {
	t.Helper()
	client, server := net.Pipe()
	go func() {
		_, _ = server.Write(input) // the link may stop reading
		_ = server.Close()
	}()
	l := newLink(client, time.Minute, false, new(contact), func(error) {})
	t.Cleanup(func() { _ = l.Close() })
	return l
}

func FuzzLinkPassesOnlyFramesOfSaneLength(f *testing.F) {
	f.Add(slices.Concat(handshake, reply, reply))
	f.Add(slices.Concat(handshake, frame(1)))
	f.Add(slices.Concat(handshake, []byte("\xff\xff\xff\xff")))
	f.Add(frame(0, 0, 0, 1, 0))
	f.Add([]byte("HTTP/1.1 400 Bad Request\r\n"))
	f.Fuzz(func(t *testing.T, input []byte) {
		passed, _ := io.ReadAll(linkFrom(t, input))
		if !bytes.HasPrefix(input, passed) {
			t.Fatalf("%x became %x", input, passed)
		}
		for len(passed) >= lengthBytes {
			size := int(binary.BigEndian.Uint32(passed))
			if size < minFrameBytes || size > maxReplyBytes {
				t.Fatalf("passed a frame of %d bytes", size)
			}
			passed = passed[min(len(passed), lengthBytes+size):]
		}
	})
}

func TestRepliesWaitUntilWatchesAreRestored(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		client, server := net.Pipe()
		l := newLink(client, time.Minute, true, new(contact), func(error) {})
		go func() {
			_, _ = server.Write(slices.Concat(handshake, reply))
			_, _ = io.Copy(io.Discard, server)
		}()
		received := make(chan struct{})
		go func() {
			_, _ = io.ReadFull(l, make([]byte, len(handshake)+len(reply)))
			close(received)
		}()
		for _, opcode := range []uint32{4, opSetWatches} {
			if _, err := l.Write(frame(1, opcode)); err != nil {
				t.Fatal(err)
			}
			if synctest.Wait(); sched.IsClosed(received) != (opcode == opSetWatches) {
				t.Errorf("after opcode %d, reply delivered: %v", opcode, sched.IsClosed(received))
			}
		}
		if err := l.Close(); err != nil {
			t.Fatal(err)
		}
	})
}

// cancelOnLog ends a wait when the first line is logged.
type cancelOnLog struct{ cancel context.CancelCauseFunc }

func (c cancelOnLog) Write(line []byte) (int, error) {
	c.cancel(errors.New(string(line)))
	return len(line), nil
}

func TestConnectSaysWhenTheServerIsNotZooKeeper(t *testing.T) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = listener.Close() })
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			_, _ = io.WriteString(conn, "HTTP/1.1 400 Bad Request\r\n\r\n")
			_, _ = io.Copy(io.Discard, conn)
			_ = conn.Close()
		}
	}()
	ctx, cancel := context.WithCancelCause(t.Context())
	_, err = Connect(ctx, Options{Connect: listener.Addr().String(), Logger: slog.New(slog.NewTextHandler(cancelOnLog{cancel}, nil))})
	if logged := context.Cause(ctx).Error(); !errors.Is(err, context.Canceled) || !strings.Contains(logged, "is this a ZooKeeper server?") {
		t.Errorf("got %v after logging %s", err, logged)
	}
}
