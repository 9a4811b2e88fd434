package network

import (
	"io"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"golang.org/x/sys/unix"
)

// watchedRange notes when it is about to be sent.
type watchedRange struct {
	fileRange
	sending func()
}

func (r watchedRange) File() (uintptr, int64) {
	r.sending()
	return r.fileRange.File()
}

// A cork that stayed in would hold each later reply back for 200 ms.
func TestOnlyAReplyWithBytesAfterASendfileIsCorkedAndOnlyUntilItIsSent(t *testing.T) {
	content, path := randomBytes(1, sendfileBytes), filepath.Join(t.TempDir(), "segment")
	must(t, os.WriteFile(path, content, 0o600))
	file, err := os.Open(path)
	must(t, err)
	t.Cleanup(func() { must(t, file.Close()) }) // after the server has stopped
	records := fileRange{SectionReader: io.NewSectionReader(file, 0, sendfileBytes), file: file}

	corked := make(chan int, 2)
	conn := dial(t, startServer(t, asTheyAre, func(c *Conn, frame []byte) error {
		look := func() {
			_ = c.raw.Control(func(fd uintptr) {
				value, _ := unix.GetsockoptInt(int(fd), unix.IPPROTO_TCP, unix.TCP_CORK)
				corked <- value
			})
		}
		defer look()
		w := c.Writer()
		dst := w.Begin()
		w.Splice(dst, watchedRange{records, look})
		w.End(append(dst, frame[minFrameBytes:]...))
		return w.Flush()
	}), "CLIENT")
	for _, tail := range [][]byte{{7}, nil} {
		_, err := conn.Write(framed(append(make([]byte, minFrameBytes), tail...)))
		must(t, err)
		must(t, expect(conn, slices.Concat(content, tail)))
		if during, after := <-corked, <-corked; during != len(tail) || after != 0 {
			t.Errorf("with %d bytes to follow, TCP_CORK was %d and then %d", len(tail), during, after)
		}
	}
}
