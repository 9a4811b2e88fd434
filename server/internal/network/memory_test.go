package network

import (
	"context"
	"errors"
	"io"
	"net"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"
)

func send(t *testing.T, s *Server, data []byte) net.Conn {
	t.Helper()
	conn := dial(t, s, "CLIENT")
	_, err := conn.Write(data)
	must(t, err)
	return conn
}

func wantRefused(t *testing.T, c *Conn, cause string) {
	t.Helper()
	eventually(t, "the connection to end", func() bool { return c.Context().Err() != nil })
	if refusal, ok := errors.AsType[*RefusalError](context.Cause(c.Context())); !ok || refusal.Cause != cause {
		t.Errorf("it ended with %v, want %q", context.Cause(c.Context()), cause)
	}
}

func TestAStalledFrameLosesItsBufferSoonWhenOthersWait(t *testing.T) {
	const frameBytes = 200 << 10
	s := startServer(t, func(l *Limits) { l.MaxQueuedBytes, l.StallTimeout = 64<<10, time.Hour }, replyWithChecksum)
	send(t, s, framed(make([]byte, frameBytes))[:frameBytes/2])
	eventually(t, "the pool to be overdrawn", func() bool { return s.pool.outstanding() > frameBytes })
	stalled := s.connections()[0]
	sweepTwice(s, time.Minute)
	must(t, stalled.Context().Err())

	served, other := make(chan error, 1), dial(t, s, "CLIENT")
	go func() { served <- roundTrip(other, frameBytes) }()
	eventually(t, "a request to wait", s.pool.exhausted)
	eventually(t, "the stalled frame to be dropped", func() bool { sweepTwice(s, time.Minute); return stalled.Context().Err() != nil })
	must(t, <-served)
	wantRefused(t, stalled, "request stalled")
}

func TestReservationsWaitInLineAndHogsAreDropped(t *testing.T) {
	const hogs = 1
	reserved := make(chan *Conn, 3)
	s := startServer(t, func(l *Limits) { l.MaxHandlingBytes, l.StallTimeout = 1000, time.Hour }, func(c *Conn, frame []byte) error {
		if err := c.Reserve(500); err != nil {
			return err
		}
		if reserved <- c; frame[0] == hogs {
			<-c.Context().Done()
		}
		return replyWithChecksum(c, frame)
	})
	hogging, modest := []byte{hogs, 0, 0, 0, 0, 0, 0, 0}, make([]byte, minFrameBytes)
	send(t, s, framed(hogging))
	send(t, s, framed(hogging))
	first, second := <-reserved, <-reserved
	sweepTwice(s, 2*time.Hour)
	must(t, errors.Join(first.Context().Err(), second.Context().Err()))

	third := send(t, s, framed(modest))
	eventually(t, "a request to wait", func() bool { return s.allowances.clients.waiting.Load() == 1 })
	s.sweepAt(time.Now().Add(4 * time.Hour))
	must(t, expect(third, checksum(modest)))
	wantRefused(t, first, "request held memory that others wait for")
}

func TestUnreadRepliesMakeRoomForNewerOnes(t *testing.T) {
	const replyBytes = 32 << 20
	served := make(chan *Conn, 1)
	s := startServer(t, func(l *Limits) { l.MaxUnreadBytes = replyBytes * 5 / 2 }, func(c *Conn, _ []byte) error {
		served <- c
		w := c.Writer()
		w.End(append(w.Begin(), make([]byte, replyBytes)...))
		return nil
	})
	var clients []net.Conn
	var conns []*Conn
	for range 3 {
		clients = append(clients, send(t, s, framed(make([]byte, minFrameBytes))))
		c := <-served
		conns = append(conns, c)
		eventually(t, "the socket to fill", func() bool { return c.out.socket.unsent.listed.Load() || c.Context().Err() != nil })
	}
	// A socket may still have been filling when the next began, so any one may be the idlest.
	eventually(t, "one connection to end", func() bool { return len(s.connections()) == 2 })
	for i, c := range conns {
		if c.Context().Err() != nil {
			wantRefused(t, c, "reply not read")
			continue
		}
		_, err := io.CopyN(io.Discard, clients[i], sizePrefixBytes+replyBytes)
		must(t, err)
	}
}

func TestRequestsThatAskForMoreDoNotWaitForEachOther(t *testing.T) {
	var holding sync.WaitGroup
	holding.Add(2)
	s := startServer(t, func(l *Limits) { l.MaxHandlingBytes = 1000 }, func(c *Conn, frame []byte) error {
		first := c.Reserve(500)
		holding.Done()
		holding.Wait()
		return errors.Join(first, c.Reserve(1<<30), replyWithChecksum(c, frame))
	})
	frame := make([]byte, minFrameBytes)
	one, other := send(t, s, framed(frame)), send(t, s, framed(frame))
	must(t, errors.Join(expect(one, checksum(frame)), expect(other, checksum(frame))))
}

func TestAReplyKeepsItsReservationForAWhileAndThenCountsAsUnread(t *testing.T) {
	const replyBytes = 16 << 20
	var previous atomic.Pointer[Conn]
	served := make(chan struct{}, 2)
	limit := func(l *Limits) { l.MaxHandlingBytes, l.MaxUnreadBytes = replyBytes, 4*replyBytes }
	s := startServer(t, limit, func(c *Conn, _ []byte) error {
		if err := c.Reserve(replyBytes); err != nil {
			return err
		}
		if before := previous.Swap(c); before != nil && !before.out.socket.unsent.listed.Load() {
			t.Error("a request was served while nothing counted the reply before it")
		}
		served <- struct{}{}
		w := c.Writer()
		w.End(append(w.Begin(), make([]byte, replyBytes)...))
		return c.Flush()
	})
	for range 2 {
		send(t, s, framed(make([]byte, minFrameBytes)))
		<-served
	}
}

func TestParkedRepliesOfAllConnectionsShareALimit(t *testing.T) {
	heavy := make([]byte, 5*minFrameBytes) // whose reply holds 4 times weightBytes
	gate, served := make(chan struct{}), make(chan bool, 4)
	s := startServer(t, func(l *Limits) { l.MaxWaitingBytes = 10 * weightBytes }, func(c *Conn, frame []byte) error {
		reply := gated{gate, slices.Clone(frame)}
		ready := reply.Ready()
		c.Park(reply)
		served <- ready
		return nil
	})
	var conns []net.Conn
	for _, frames := range []int{1, 1, 2} {
		conns = append(conns, send(t, s, slices.Repeat(framed(heavy), frames)))
		<-served
	}
	time.Sleep(50 * time.Millisecond) // a chance to read on, which must not be taken
	close(gate)
	if !<-served {
		t.Error("a request was served while the limit was reached")
	}
	for _, conn := range append(conns, conns[2]) {
		must(t, expect(conn, heavy))
	}
	eventually(t, "the memory to be free", func() bool { return s.waiting.bytes.Load() == 0 })
}

func TestAPeerThatHasLeftGivesItsPlaceToANewOne(t *testing.T) {
	const waits = 1
	arrived := make(chan struct{})
	s := startServer(t, func(l *Limits) { l.MaxConnections = 1 }, func(c *Conn, frame []byte) error {
		if frame[0] == waits {
			close(arrived)
			<-c.Context().Done()
		}
		return replyWithChecksum(c, frame)
	})
	leaving := send(t, s, framed([]byte{waits, 0, 0, 0, 0, 0, 0, 0}))
	<-arrived
	must(t, leaving.Close())
	eventually(t, "its end to arrive", func() bool { return peerLeft(s.connections()[0].raw) })
	frame := make([]byte, minFrameBytes)
	must(t, expect(send(t, s, framed(frame)), checksum(frame)))
}
