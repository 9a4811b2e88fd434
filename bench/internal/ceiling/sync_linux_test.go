package ceiling

import (
	"errors"
	"io"
	"net"
	"os"
	"testing"
	"time"
)

func TestRepliesWaitForTheSyncOfTheirOwnRecords(t *testing.T) {
	began, done := make(chan string), make(chan error)
	c, err := startCommitter(blockBytes, func(records []byte) error {
		began <- string(records)
		return <-done
	})
	if err != nil {
		t.Fatal(err)
	}
	defer c.stop()
	server, client := net.Pipe()
	add := func(text string) {
		if err := c.add(server, []byte(text), [][]byte{[]byte(text)}); err != nil {
			t.Fatal(err)
		}
	}
	read := func(patience time.Duration) (string, error) {
		reply := make([]byte, 10)
		deadlineErr := client.SetReadDeadline(time.Now().Add(patience))
		n, err := io.ReadAtLeast(client, reply, 1)
		return string(reply[:n]), errors.Join(deadlineErr, err)
	}

	add("a")
	for i, want := range []string{"a", "bc"} {
		if synced := <-began; synced != want {
			t.Fatalf("the sync has %q, not %q", synced, want)
		}
		if i == 0 {
			add("b")
			add("c")
		}
		if reply, err := read(10 * time.Millisecond); !errors.Is(err, os.ErrDeadlineExceeded) {
			t.Fatalf("during the sync came %q, %v", reply, err)
		}
		done <- nil
		if reply, err := read(time.Minute); reply != want {
			t.Fatalf("after the sync of %q came %q, %v", want, reply, err)
		}
	}
}
