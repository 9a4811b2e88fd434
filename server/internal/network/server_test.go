package network

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"hash/crc32"
	"io"
	"log/slog"
	"math/rand/v2"
	"net"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"go.uber.org/goleak"
	"golang.org/x/sync/errgroup"
)

const patience = 30 * time.Second

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// testSession answers each frame through serve; by default with the frame's checksum.
type testSession struct {
	conn  *Conn
	serve func(*Conn, []byte) error
}

func (testSession) Admit(int, int16, int16) error { return nil }
func (testSession) EndTurn() error                { return nil }
func (testSession) Close()                        {}
func (s testSession) Serve(frame []byte) error    { return s.serve(s.conn, frame) }

func checksum(frame []byte) []byte {
	return binary.BigEndian.AppendUint32(nil, crc32.ChecksumIEEE(frame))
}

func replyWithChecksum(c *Conn, frame []byte) error {
	w := c.Writer()
	w.End(append(w.Begin(), checksum(frame)...))
	return nil
}

func startServer(t *testing.T, adjust func(*Limits), serve func(*Conn, []byte) error) *Server {
	t.Helper()
	return startLoggingServer(t, slog.New(slog.DiscardHandler), adjust, serve)
}

func startLoggingServer(t *testing.T, log *slog.Logger, adjust func(*Limits), serve func(*Conn, []byte) error) *Server {
	t.Helper()
	limits := Limits{MaxRequestBytes: 100 << 20, MaxQueuedBytes: 1 << 20, MaxParked: 4, MaxConnections: 1000, MaxConnectionsPerIP: 1000}
	adjust(&limits)
	endpoints := []Endpoint{{Name: "CLIENT", Host: "127.0.0.1"}, {Name: "BROKER", Host: "127.0.0.1", Exempt: true, MaxConnections: 2}}
	s, err := Bind(t.Context(), endpoints, limits, log)
	must(t, err)
	must(t, s.Listen())
	s.Serve(func(c *Conn) Session { return testSession{c, serve} })
	t.Cleanup(func() {
		if s.Close(); s.pool.lent != 0 || slices.Contains(s.pool.overdrawn[:], true) {
			t.Errorf("the pool is still owed %d bytes", s.pool.lent)
		}
		if s.unread.bytes != 0 || s.waiting.bytes.Load() != 0 || !s.allowances.clients.free.TryAcquire(limits.MaxHandlingBytes) {
			t.Error("a closed connection is still counted as holding memory")
		}
	})
	return s
}

// sweepTwice sweeps as if nothing had moved for a while.
func sweepTwice(s *Server, apart time.Duration) {
	s.sweepAt(time.Now())
	s.sweepAt(time.Now().Add(apart))
}

func asTheyAre(*Limits) {}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(patience); !holds(); time.Sleep(time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting for %s", what)
		}
	}
}

func dial(t *testing.T, s *Server, listener string) net.Conn {
	t.Helper()
	conn, err := net.Dial("tcp", s.Addr(listener).String())
	must(t, err)
	t.Cleanup(func() { _ = conn.Close() })
	must(t, conn.SetDeadline(time.Now().Add(patience)))
	return conn
}

func framed(payload []byte) []byte {
	return append(binary.BigEndian.AppendUint32(nil, uint32(len(payload))), payload...)
}

func expect(conn net.Conn, payload []byte) error {
	got := make([]byte, sizePrefixBytes+len(payload))
	if _, err := io.ReadFull(conn, got); err != nil {
		return err
	}
	if !bytes.Equal(got, framed(payload)) {
		return errors.New("wrong reply")
	}
	return nil
}

func roundTrip(conn net.Conn, size int) error {
	payload := make([]byte, size)
	if _, err := conn.Write(framed(payload)); err != nil {
		return err
	}
	return expect(conn, checksum(payload))
}

func randomBytes(seed uint64, size int) []byte {
	data := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{byte(seed), byte(seed >> 8)}).Read(data) // it never fails
	return data
}

func (p *pool) outstanding() int64 {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.lent
}

// The pool is smaller than many of the frames, so this also shows that growing buffers cannot deadlock.
func TestFramesOfAnySizeArriveWholeHoweverTheyAreCut(t *testing.T) {
	s := startServer(t, asTheyAre, replyWithChecksum)
	var clients errgroup.Group
	for seed := range uint64(8) {
		conn, random := dial(t, s, "CLIENT"), rand.New(rand.NewPCG(seed, 0))
		var stream []byte
		var sums [][]byte
		for i := range uint64(60) {
			payload := randomBytes(seed<<8|i, minFrameBytes+random.IntN(1<<random.IntN(22)))
			stream, sums = append(stream, framed(payload)...), append(sums, checksum(payload))
		}
		clients.Go(func() (err error) {
			for len(stream) > 0 && err == nil {
				var n int
				n, err = conn.Write(stream[:min(len(stream), 1+random.IntN(1<<random.IntN(21)))])
				stream = stream[n:]
			}
			for i := 0; i < len(sums) && err == nil; i++ {
				err = expect(conn, sums[i])
			}
			return err
		})
	}
	must(t, clients.Wait())
	eventually(t, "idle connections to hold nothing", func() bool { return s.pool.outstanding() == 0 })
}

func TestAClaimedSizeReservesNothing(t *testing.T) {
	s := startServer(t, asTheyAre, replyWithChecksum)
	for range 50 {
		_, err := dial(t, s, "CLIENT").Write(append(binary.BigEndian.AppendUint32(nil, 96<<20), make([]byte, 100)...))
		must(t, err)
	}
	must(t, roundTrip(dial(t, s, "CLIENT"), 512<<10))
	eventually(t, "the stalled frames alone to be left", func() bool { return s.pool.outstanding() == 0 })
}

func TestSmallRequestsPassAnExhaustedPool(t *testing.T) {
	s := startServer(t, func(l *Limits) { l.MaxQueuedBytes = 64 << 10 }, replyWithChecksum)
	hog, payload := dial(t, s, "CLIENT"), make([]byte, 200<<10)
	frame := framed(payload)
	_, err := hog.Write(frame[:len(frame)-1])
	must(t, err)
	eventually(t, "the pool to be overdrawn", func() bool { return s.pool.outstanding() > int64(len(payload)) })
	must(t, roundTrip(dial(t, s, "CLIENT"), 1000))

	waiting := make(chan error, 1)
	large := dial(t, s, "CLIENT")
	go func() { waiting <- roundTrip(large, 100<<10) }()
	eventually(t, "a large request to wait", s.pool.exhausted)
	must(t, hog.Close())
	must(t, <-waiting)
}

func TestTimeouts(t *testing.T) {
	for name, test := range map[string]struct {
		adjust func(*Limits)
		send   []byte
	}{
		"idle":    {func(l *Limits) { l.IdleTimeout = 20 * time.Millisecond }, nil},
		"stalled": {func(l *Limits) { l.StallTimeout = 20 * time.Millisecond }, []byte{0, 0}},
	} {
		conn := dial(t, startServer(t, test.adjust, replyWithChecksum), "CLIENT")
		_, err := conn.Write(test.send)
		must(t, err)
		if _, err := conn.Read(make([]byte, 1)); !errors.Is(err, io.EOF) {
			t.Errorf("%s: got %v, want the connection closed", name, err)
		}
	}
}

func TestAPeerThatNeverReadsIsDropped(t *testing.T) {
	failed := make(chan error, 1)
	s := startServer(t, func(l *Limits) { l.IdleTimeout = time.Second }, func(c *Conn, _ []byte) error {
		w := c.Writer()
		w.End(append(w.Begin(), make([]byte, 32<<20)...))
		err := w.Flush()
		failed <- err
		return err
	})
	_, err := dial(t, s, "CLIENT").Write(framed(make([]byte, minFrameBytes)))
	must(t, err)
	if refusal, ok := errors.AsType[*RefusalError](<-failed); !ok || refusal.Cause != "reply not read" {
		t.Errorf("got %v", refusal)
	}
}

func TestConnectionLimits(t *testing.T) {
	loopback := netip.MustParseAddr("127.0.0.1")
	for name, test := range map[string]struct {
		adjust          func(*Limits)
		clients, broker int
	}{
		"total, which spares the brokers' listener": {func(l *Limits) { l.MaxConnections = 3 }, 3, 2},
		"descriptors": {func(l *Limits) { l.MaxSockets = 4 }, 4, 0},
		"per address": {func(l *Limits) { l.MaxConnectionsPerIP = 2 }, 2, 0},
		"override":    {func(l *Limits) { l.MaxConnectionsPerIP, l.PerIPOverrides = 0, map[netip.Addr]int{loopback: 4} }, 4, 0},
	} {
		s := startServer(t, test.adjust, replyWithChecksum)
		admitted := func(listener string) (conns []net.Conn) {
			for range 6 {
				if conn := dial(t, s, listener); roundTrip(conn, minFrameBytes) == nil {
					conns = append(conns, conn)
				}
			}
			return conns
		}
		clients, brokers := admitted("CLIENT"), admitted("BROKER")
		if len(clients) != test.clients || len(brokers) != test.broker {
			t.Fatalf("%s: admitted %d and %d", name, len(clients), len(brokers))
		}
		for _, conn := range clients {
			must(t, conn.Close())
		}
		eventually(t, "a place to come free", func() bool { return roundTrip(dial(t, s, "CLIENT"), minFrameBytes) == nil })
	}
}

// gated is a parked reply that is ready once its gate is closed.
type gated struct {
	gate    chan struct{}
	payload []byte
}

func (g gated) Bytes() int { return (len(g.payload)/minFrameBytes - 1) * weightBytes }

func (g gated) Ready() bool {
	select {
	case <-g.gate:
		return true
	default:
		return false
	}
}

func (g gated) Wait(ctx context.Context) {
	select {
	case <-g.gate:
	case <-ctx.Done():
	}
}

func (g gated) Reply(w *Writer) error {
	w.End(append(w.Begin(), g.payload...))
	return nil
}

func TestReadingGoesOnWhileRepliesAreParkedAndTheyLeaveInOrder(t *testing.T) {
	gates := make(chan chan struct{}, 3)
	s := startServer(t, asTheyAre, func(c *Conn, frame []byte) error {
		reply := gated{make(chan struct{}), slices.Clone(frame)}
		c.Park(reply)
		gates <- reply.gate
		return nil
	})
	conn, payloads := dial(t, s, "CLIENT"), [][]byte{[]byte("first..."), []byte("second.."), []byte("third...")}
	var parked []chan struct{}
	for _, payload := range payloads {
		_, err := conn.Write(framed(payload))
		must(t, err)
		parked = append(parked, <-gates)
	}
	close(parked[2])
	close(parked[0])
	must(t, expect(conn, payloads[0])) // which must not wait for the second
	close(parked[1])
	must(t, errors.Join(expect(conn, payloads[1]), expect(conn, payloads[2])))
}

func TestAHeavyParkedReplyStopsTheReading(t *testing.T) {
	gate, served := make(chan struct{}), make(chan bool, 2)
	s := startServer(t, asTheyAre, func(c *Conn, frame []byte) error {
		reply := gated{gate, slices.Clone(frame)}
		served <- reply.Ready()
		c.Park(reply)
		return nil
	})
	conn, heavy := dial(t, s, "CLIENT"), make([]byte, s.limits.MaxParked*minFrameBytes)
	_, err := conn.Write(framed(heavy))
	must(t, err)
	<-served
	_, err = conn.Write(framed(heavy))
	must(t, err)
	time.Sleep(50 * time.Millisecond) // a chance to read on, which must not be taken
	close(gate)
	if !<-served {
		t.Error("a request was read while the limit was reached")
	}
	must(t, errors.Join(expect(conn, heavy), expect(conn, heavy)))
}

func TestTheSweepEndsAWaitWhosePeerHasLeft(t *testing.T) {
	arrived := make(chan struct{})
	s := startServer(t, asTheyAre, func(c *Conn, _ []byte) error {
		arrived <- struct{}{}
		<-c.Context().Done()
		return nil
	})
	leaving := dial(t, s, "CLIENT")
	for _, conn := range []net.Conn{leaving, dial(t, s, "CLIENT")} {
		_, err := conn.Write(framed(make([]byte, minFrameBytes)))
		must(t, err)
		<-arrived
	}
	must(t, leaving.Close())
	eventually(t, "one connection to be left", func() bool { sweepTwice(s, time.Minute); return len(s.connections()) == 1 })
	sweepTwice(s, time.Minute)
	if left := s.connections(); len(left) != 1 || left[0].Context().Err() != nil {
		t.Error("the sweep ended a connection whose peer is there")
	}
}

type fileRange struct {
	*io.SectionReader
	file     *os.File
	position int64
	mapped   []byte
}

func (r fileRange) Len() int               { return int(r.Size()) }
func (r fileRange) Mapped() []byte         { return r.mapped }
func (r fileRange) File() (uintptr, int64) { return r.file.Fd(), r.position }

func TestRepliesCarryFileRangesOfEveryKind(t *testing.T) {
	content, path := randomBytes(1, 1<<20), filepath.Join(t.TempDir(), "segment")
	must(t, os.WriteFile(path, content, 0o600))
	file, err := os.Open(path)
	must(t, err)
	t.Cleanup(func() { must(t, file.Close()) }) // after the server has stopped
	rangeOf := func(from, size int) fileRange {
		return fileRange{SectionReader: io.NewSectionReader(file, int64(from), int64(size)), file: file, position: int64(from)}
	}
	random := rand.New(rand.NewPCG(1, 1))
	var ranges []fileRange
	var want []byte
	for i := range 3000 { // more than one writev takes
		from, size := random.IntN(len(content)/2), 1+random.IntN(2000)
		if i > 2000 && i%20 == 0 {
			size *= 200
		}
		r := rangeOf(from, size)
		if i < 1000 || random.IntN(2) == 0 {
			r.mapped = content[from : from+size]
		}
		ranges, want = append(ranges, r), append(append(want, byte(i)), content[from:from+size]...)
	}
	// A segment cut while it is being sent must end the connection: the frame's size has gone out.
	replies := [][]fileRange{ranges, {rangeOf(len(content)-10, sendfileBytes)}}
	conn := dial(t, startServer(t, asTheyAre, func(c *Conn, frame []byte) error {
		w := c.Writer()
		dst := w.Begin()
		for i, r := range replies[frame[0]] {
			dst = append(dst, byte(i))
			w.Splice(dst, r)
		}
		w.End(dst)
		return nil
	}), "CLIENT")

	_, err = conn.Write(framed(make([]byte, minFrameBytes)))
	must(t, err)
	must(t, expect(conn, want))
	_, err = conn.Write(framed(bytes.Repeat([]byte{1}, minFrameBytes)))
	must(t, err)
	if rest, err := io.ReadAll(conn); err != nil || len(rest) != sizePrefixBytes+1+10 {
		t.Errorf("after a truncation: %d bytes, then %v", len(rest), err)
	}
}

func TestConnectionsAreNumberedInTheOrderOfArrival(t *testing.T) {
	s := startServer(t, asTheyAre, func(c *Conn, _ []byte) error {
		w := c.Writer()
		w.End(append(w.Begin(), byte(c.Serial)))
		return nil
	})
	conns := make([]net.Conn, 50)
	for i := range conns {
		conns[i] = dial(t, s, "CLIENT")
	}
	for i, conn := range slices.Backward(conns) {
		_, err := conn.Write(framed(make([]byte, 16)))
		must(t, err)
		must(t, expect(conn, []byte{byte(i + 1)}))
	}
}
