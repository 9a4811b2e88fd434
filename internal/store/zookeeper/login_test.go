package zookeeper

import (
	"bufio"
	"bytes"
	"net"
	"slices"
	"testing"

	"github.com/millrace-broker/millrace/internal/security"
)

// deafServer takes whatever is written to it.
type deafServer struct{ net.Conn }

func (deafServer) Write(p []byte) (int, error) { return len(p), nil }

func FuzzLoginReplies(f *testing.F) {
	challenge := slices.Concat([]byte{0, 0, 0, 46}, frame(saslXID, 0, 0, 0, 26)[lengthBytes:], []byte("nonce=x,algorithm=md5-sess"))
	f.Add(slices.Concat(challenge, frame(saslXID, 0, 0, 0, 1<<32-1)))
	f.Add(frame(saslXID, 0, 0, 1<<32-115))
	f.Fuzz(func(t *testing.T, replies []byte) {
		session, _, _ := new(security.DigestLogin).Authenticate(t.Context(), "")
		l := &link{Conn: deafServer{}, login: &login{Session: session}, in: bufio.NewReader(bytes.NewReader(replies))}
		if l.logIn() == nil {
			t.Error("a server that cannot know our nonce has proved itself")
		}
	})
}
