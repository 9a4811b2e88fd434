package network

import (
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"
)

func TestANewConnectionGetsItsFirstRequestInBeforeAStop(t *testing.T) {
	s := startServer(t, asTheyAre, replyWithChecksum)
	conn, greeting := dial(t, s, "CLIENT"), []byte{0, byte(kmsg.ApiVersions), 0, 0, 0, 0, 0, 0}
	for range 3 {
		_, err := conn.Write(framed(greeting))
		must(t, err)
		must(t, expect(conn, checksum(greeting)))
	}
	closed := make(chan struct{})
	go func() {
		defer close(closed)
		s.StopAccepting(time.Hour)
		s.Close()
	}()
	eventually(t, "the listeners to close", func() bool { return s.accepting.Load() == 0 })
	time.Sleep(50 * time.Millisecond) // a chance to stop, which must not be taken
	must(t, roundTrip(conn, 1<<20))   // which takes many reads
	<-closed
}
