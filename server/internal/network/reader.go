package network

import (
	"context"
	"encoding/binary"
	"errors"
	"io"
	"os"
	"sync/atomic"
	"syscall"

	"golang.org/x/sys/unix"
)

const (
	sizePrefixBytes = 4
	// openingBytes reach to the request's version: enough to refuse a frame unread.
	openingBytes = sizePrefixBytes + 2 + 2
	// minFrameBytes is a key, a version and a correlation id.
	minFrameBytes = 2 + 2 + 4

	// turnBytes caps what one read takes of small frames. It keeps a turn's
	// data in the CPU's cache, and one connection from holding up the others.
	turnBytes = 256 << 10
	// wideTurnBytes holds the five requests that a producer has in flight.
	wideTurnBytes = 1 << 20
	// lookaheadBytes is how far past a large frame a read goes. The start of
	// the next frame must be moved to the front of the buffer, so little is best.
	lookaheadBytes = 1 << 10
	// progressBytes is what a peer in the middle of a frame must send to earn more time.
	progressBytes = 64 << 10
)

// frameReader cuts a socket's bytes into frames. Only the connection's goroutine uses it.
type frameReader struct {
	raw     syscall.RawConn
	pool    *pool
	limits  *Limits
	admit   func(size int, key, version int16) error
	timeout deadline
	held    holdTimer  // of a counted buffer
	arrival holdTimer  // lasts while a frame in a counted buffer waits for its next progressBytes
	tls     *tlsStream // nil for plaintext
	bare    bool       // frames have no request header
	wide    bool       // turns are of wideTurnBytes

	// serving is buf while its frames are being served, for the sweep.
	serving atomic.Pointer[buffer]

	buf        *buffer // nil while nothing is buffered
	start, end int     // the bytes of buf not yet handed out
	frameBytes int     // the admitted size of the frame at start, with its prefix; 0 until known
	lastBytes  int     // the same of the frame before
	wantBytes  int     // the buffer size that recent reads made use of
	credited   int     // how much of the frame had arrived when its time was last renewed

	// readStep is a method value made once, so that a read allocates nothing.
	readStep func(fd uintptr) bool
	readErr  error
	waited   bool
}

// next returns the next whole frame without its size prefix, or nil if there
// is none. The frame is valid until fill or shed is called.
func (r *frameReader) next() ([]byte, error) {
	if r.frameBytes == 0 {
		if err := r.admitFrame(); err != nil || r.frameBytes == 0 {
			return nil, err
		}
	}
	if r.end-r.start < r.frameBytes {
		return nil, nil
	}
	r.arrival.end()
	from, to := r.start+sizePrefixBytes, r.start+r.frameBytes
	r.start, r.lastBytes, r.frameBytes, r.credited = to, r.frameBytes, 0, 0
	return r.buf.bytes[from:to:to], nil
}

func (r *frameReader) admitFrame() error {
	if r.end-r.start < sizePrefixBytes {
		return nil
	}
	head := r.buf.bytes[r.start:r.end]
	size := int(int32(binary.BigEndian.Uint32(head)))
	if size < 0 || size < minFrameBytes && !r.bare || size > r.limits.MaxRequestBytes {
		return refuseSize(head[:sizePrefixBytes], size, r.limits.MaxRequestBytes)
	}
	var key, version int16
	if !r.bare {
		if len(head) < openingBytes {
			return nil
		}
		key, version = int16(binary.BigEndian.Uint16(head[4:])), int16(binary.BigEndian.Uint16(head[6:]))
	}
	if err := r.admit(size, key, version); err != nil {
		return err
	}
	r.frameBytes = sizePrefixBytes + size
	return nil
}

// fill reads from the socket once, and reports whether it had to wait.
func (r *frameReader) fill(ctx context.Context) (waited bool, err error) {
	if err := r.makeRoom(ctx); err != nil {
		return false, err
	}
	switch {
	case r.end == 0:
		r.timeout.extend(r.limits.IdleTimeout)
	case r.credited == 0 || r.end-r.credited >= progressBytes:
		r.credited = r.end
		r.arrival.end()
		r.timeout.extend(r.limits.StallTimeout)
	}
	if r.end > 0 && r.pool.counts(len(r.buf.bytes)) {
		r.arrival.begin()
	}
	r.readErr, r.waited = nil, false
	if err = r.raw.Read(r.readStep); err == nil {
		err = r.readErr
	}
	if r.buf != nil && r.pool.counts(len(r.buf.bytes)) {
		r.held.begin()
	}
	return r.waited, r.explain(err)
}

func (r *frameReader) explain(err error) error {
	switch timedOut := errors.Is(err, os.ErrDeadlineExceeded); {
	case timedOut && r.end == 0:
		return errIdle
	case timedOut:
		return Refuse("request stalled", "only %d bytes of it arrived within millrace.request.read.timeout.ms", r.end)
	case r.end > 0 && (errors.Is(err, io.EOF) || errors.Is(err, unix.ECONNRESET)):
		return Refuse("truncated request", "the peer left after %d bytes of it", r.end)
	default:
		return err
	}
}

// makeRoom moves a partial frame to the front of a buffer that can take more of it.
func (r *frameReader) makeRoom(ctx context.Context) error {
	held := r.end - r.start
	if held == 0 {
		r.release()
		return nil
	}
	if held == len(r.buf.bytes) {
		r.held.end()
		r.arrival.end()
		grown, err := r.pool.grow(ctx, r.buf, r.frameBytes)
		if err != nil {
			return err
		}
		r.credited = 0 // waiting for memory was not the peer's fault
		r.moveTo(grown)
		return nil
	}
	if r.start == 0 {
		return nil
	}
	r.held.end()
	if r.buf.overdraft != nil || len(r.buf.bytes) != roundUp(r.wantBytes) {
		fitting := r.pool.tryGet(max(r.wantBytes, held+1))
		if len(fitting.bytes) > held {
			r.moveTo(fitting)
			return nil
		}
		r.pool.put(fitting)
	}
	r.start, r.end = 0, copy(r.buf.bytes, r.buf.bytes[r.start:r.end])
	return nil
}

func (r *frameReader) moveTo(to *buffer) {
	held := copy(to.bytes, r.buf.bytes[r.start:r.end])
	r.pool.put(r.buf)
	r.buf, r.start, r.end = to, 0, held
}

// shed gives back what memory it can, before the connection stops reading for a while.
func (r *frameReader) shed() {
	switch held := r.end - r.start; {
	case held == 0:
		r.release()
	case held < freeBufferBytes:
		r.held.end()
		r.moveTo(r.pool.tryGet(freeBufferBytes))
	}
}

func (r *frameReader) release() {
	r.arrival.end()
	if r.buf != nil {
		r.held.end()
		r.pool.put(r.buf)
	}
	r.buf, r.start, r.end = nil, 0, 0
}

// readOnce borrows a buffer only for as long as there is something in it.
func (r *frameReader) readOnce(fd uintptr) (done bool) {
	if r.buf == nil {
		r.buf = r.pool.tryGet(r.wantBytes)
	}
	frameBytes := r.frameBytes
	if frameBytes == 0 {
		frameBytes = r.lastBytes
	}
	turnEnd := max(turnBytes, max(frameBytes, r.end)+lookaheadBytes)
	if r.wide {
		turnEnd = max(turnEnd, wideTurnBytes)
	}
	limit := min(len(r.buf.bytes), turnEnd)
	n, err := retryOnInterrupt(func() (int, error) {
		if r.tls != nil {
			return r.tls.read(fd, r.buf.bytes[r.end:limit])
		}
		return readSocket(fd, r.buf.bytes[r.end:limit])
	})
	switch {
	case errors.Is(err, unix.EAGAIN):
		if r.end == 0 {
			r.release()
		}
		r.waited = true
		return false
	case err != nil:
		r.readErr = err
	case n == 0:
		r.readErr = io.EOF
	default:
		r.end += n
		r.adapt(turnEnd)
	}
	return true
}

// adapt sizes the next buffer by what this one received: quickly up, slowly down.
func (r *frameReader) adapt(turnEnd int) {
	if r.end == len(r.buf.bytes) {
		r.wantBytes = min(2*r.end, turnEnd, maxPooledBytes)
		return
	}
	r.wantBytes = max(min(r.end, maxPooledBytes), r.wantBytes-r.wantBytes/32, minBufferBytes)
}

func retryOnInterrupt(call func() (int, error)) (int, error) {
	for {
		if n, err := call(); !errors.Is(err, unix.EINTR) {
			return n, err
		}
	}
}
