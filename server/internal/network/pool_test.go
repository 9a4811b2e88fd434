package network

import (
	"encoding/binary"
	"errors"
	"sync"
	"testing"
	"time"
)

func TestStalledLargeFramesLeaveRoomForTheUsualOnes(t *testing.T) {
	s := startServer(t, func(l *Limits) { l.MaxQueuedBytes = 8 << 20 }, replyWithChecksum)
	start := append(binary.BigEndian.AppendUint32(nil, 96<<20), make([]byte, 300<<10)...)
	var senders sync.WaitGroup
	for range 100 {
		conn := dial(t, s, "CLIENT")
		senders.Go(func() { _, _ = conn.Write(start) }) // which may last until the server closes
	}
	eventually(t, "the large frames to wait", s.pool.exhausted)
	conn := dial(t, s, "CLIENT")
	for range 5 {
		must(t, errors.Join(roundTrip(conn, 1<<20), roundTrip(conn, 3<<20)))
	}
	s.Close()
	senders.Wait()
}

func TestMemoryIsTakenBackOnlyWhenOthersWaitForIt(t *testing.T) {
	const frameBytes, stalls = 200 << 10, 1
	for name, stall := range map[string]func(*Conn){
		"a long poll":              func(c *Conn) { <-c.Context().Done() },
		"a reply that is not read": func(c *Conn) { w := c.Writer(); w.End(append(w.Begin(), make([]byte, 32<<20)...)) },
	} {
		t.Run(name, func(t *testing.T) {
			arrived := make(chan *Conn, 1)
			s := startServer(t, func(l *Limits) { l.MaxQueuedBytes, l.StallTimeout = 64<<10, time.Hour }, func(c *Conn, frame []byte) error {
				if frame[0] != stalls {
					return replyWithChecksum(c, frame)
				}
				arrived <- c
				stall(c)
				return nil
			})
			payload := make([]byte, frameBytes)
			payload[0] = stalls
			_, err := dial(t, s, "CLIENT").Write(framed(payload))
			must(t, err)
			hog := <-arrived
			s.sweepAt(time.Now())
			s.sweepAt(time.Now().Add(2 * time.Hour))
			must(t, hog.Context().Err())

			served, other := make(chan error, 1), dial(t, s, "CLIENT")
			go func() { served <- roundTrip(other, frameBytes) }()
			eventually(t, "a request to wait", s.pool.exhausted)
			s.sweepAt(time.Now())
			must(t, hog.Context().Err())
			s.sweepAt(time.Now().Add(2 * time.Hour))
			must(t, <-served)
		})
	}
}
