package serve

import (
	"fmt"
	"io"
	"strings"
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
