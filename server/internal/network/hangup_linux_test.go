package network

import (
	"testing"
	"time"
)

// Every TLS client leaves such bytes behind: its close_notify.
func TestTheSweepSeesAPeerLeaveBehindUnreadBytes(t *testing.T) {
	arrived := make(chan *Conn, 1)
	s := startServer(t, func(l *Limits) { l.StallTimeout = time.Hour }, func(c *Conn, _ []byte) error {
		arrived <- c
		<-c.Context().Done()
		return nil
	})
	client := send(t, s, framed(make([]byte, minFrameBytes)))
	waiting := <-arrived
	_, err := client.Write([]byte{0})
	must(t, err)
	sweepTwice(s, 2*time.Hour)
	must(t, waiting.Context().Err())

	must(t, client.Close())
	eventually(t, "the request to end", func() bool { sweepTwice(s, 2*time.Hour); return waiting.Context().Err() != nil })
}
