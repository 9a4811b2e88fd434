package network

import (
	"bytes"
	"io"
	"log/slog"
	"os"
	"slices"
	"strings"
	"testing"
)

func TestRecordsAreCopiedWhereSendfileRefusesTheirFile(t *testing.T) {
	refused, err := os.Open(t.TempDir()) // sendfile answers for a directory as for a file system that lacks it
	must(t, err)
	t.Cleanup(func() { must(t, refused.Close()) })
	content := randomBytes(1, 3*scratchBytes+17)
	part := func(size int) fileRange {
		return fileRange{SectionReader: io.NewSectionReader(bytes.NewReader(content), 0, int64(size)), file: refused}
	}

	var log strings.Builder
	s := startLoggingServer(t, slog.New(slog.NewTextHandler(&log, nil)), asTheyAre, func(c *Conn, _ []byte) error {
		w := c.Writer()
		dst := w.Begin()
		for _, size := range []int{100, len(content), 200} {
			w.Splice(dst, part(size))
			dst = append(dst, '|')
		}
		w.End(dst)
		return w.Flush()
	})
	for range 2 {
		conn := dial(t, s, "CLIENT")
		_, err := conn.Write(framed(make([]byte, minFrameBytes)))
		must(t, err)
		must(t, expect(conn, slices.Concat(content[:100], []byte("|"), content, []byte("|"), content[:200], []byte("|"))))
	}
	s.Close()
	if strings.Count(log.String(), "sendfile") != 1 {
		t.Errorf("want one line on sendfile, got:\n%s", &log)
	}
}
