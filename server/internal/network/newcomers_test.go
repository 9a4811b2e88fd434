package network

import (
	"testing"
	"time"
)

func TestANewConnectionGetsItsFirstRequestInBeforeAStop(t *testing.T) {
	s := startServer(t, asTheyAre, replyWithChecksum)
	conn := dial(t, s, s.listeners[0].Name)
	must(t, roundTrip(conn, 20))
	closed := make(chan struct{})
	go func() {
		defer close(closed)
		s.StopAccepting(time.Hour)
		s.Close()
	}()
	eventually(t, "the listener to close", func() bool { return s.listeners[0].tcp.SetDeadline(time.Time{}) != nil })
	must(t, roundTrip(conn, 20))
	<-closed
}
