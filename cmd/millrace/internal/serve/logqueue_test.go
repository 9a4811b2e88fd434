package serve

import (
	"fmt"
	"io"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
)

func TestAReaderThatPausesCostsOneWaitAndLearnsWhatItMissed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		reader, writer := io.Pipe()
		q := newLogQueue(writer, func(lines int) { fmt.Fprintf(writer, "%d dropped\n", lines) })
		line := strings.Repeat("x", 1023) + "\n"
		kept := 1 + maxQueuedLogBytes/len(line) // the first is being written
		began := time.Now()
		for range kept + 5 {
			fmt.Fprint(q, line)
		}
		if waited := time.Since(began); waited != linePatience {
			t.Errorf("the lines have waited for %v", waited)
		}

		read := make(chan []byte)
		go func() {
			all, _ := io.ReadAll(reader) // it ends only by Close
			read <- all
		}()
		q.finish()
		fmt.Fprint(q, "last\n")
		_ = writer.Close() // It never fails.
		if got := string(<-read); got != strings.Repeat(line, kept)+"5 dropped\nlast\n" {
			t.Errorf("got %d bytes that end in %q", len(got), got[max(0, len(got)-30):])
		}
	})
}

// slowTerminal takes a millisecond for ten bytes.
type slowTerminal struct{ written atomic.Int64 }

func (s *slowTerminal) Write(p []byte) (int, error) {
	time.Sleep(time.Duration(len(p)) * time.Millisecond / 10)
	s.written.Add(int64(len(p)))
	return len(p), nil
}

func TestTheExitWaitsForAReaderThatIsSlowButReads(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const lines, lineBytes = 200, 2000
		var terminal slowTerminal
		q := newLogQueue(&terminal, func(int) { t.Error("lines were dropped") })
		for range lines {
			fmt.Fprintln(q, strings.Repeat("x", lineBytes-1))
		}
		q.finish()
		if got := terminal.written.Load(); got != lines*lineBytes {
			t.Errorf("%d of %d bytes were out at the exit", got, lines*lineBytes)
		}
		time.Sleep(time.Hour) // for the rest, if the test has failed
	})
}
