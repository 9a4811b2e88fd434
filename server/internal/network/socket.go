package network

import (
	"errors"
	"os"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// maxBuffersPerWrite is IOV_MAX.
const maxBuffersPerWrite = 1024

// socketWriter makes the system calls that send a reply. It keeps its progress
// in fields and its callbacks as method values, so that a send allocates nothing.
type socketWriter struct {
	raw      syscall.RawConn
	deadline deadline
	vector   vectorWriter
	unsent   unsent

	stepBuffers, stepFile func(fd uintptr) bool

	timeout  time.Duration
	err      error
	buffers  [][]byte
	more     bool
	waited   bool      // for the peer, in this send
	file     FileRange // nil while it sends buffers
	fd       uintptr
	position int64
	left     int
}

func (s *socketWriter) init(raw syscall.RawConn, setDeadline func(time.Time) error) {
	s.raw, s.deadline = raw, deadline{set: setDeadline}
	s.stepBuffers, s.stepFile = s.writeBuffers, s.writeFile
}

// sendBuffers consumes buffers. A peer that reads nothing for timeout fails it.
func (s *socketWriter) sendBuffers(buffers [][]byte, more bool, timeout time.Duration) error {
	if len(buffers) == 0 {
		return nil
	}
	s.buffers, s.more = buffers, more
	return s.run(s.stepBuffers, timeout)
}

func (s *socketWriter) sendFile(file FileRange, timeout time.Duration) (sent int, err error) {
	s.file, s.left = file, file.Len()
	s.fd, s.position = file.File()
	err = s.run(s.stepFile, timeout)
	return file.Len() - s.left, err
}

// refusesSendfile reports whether err comes from a file system, a kernel or a sandbox that lacks the call.
func refusesSendfile(err error) bool {
	return errors.Is(err, unix.EINVAL) || errors.Is(err, errors.ErrUnsupported) || errors.Is(err, unix.EPERM)
}

func (s *socketWriter) run(step func(uintptr) bool, timeout time.Duration) error {
	s.timeout, s.err, s.waited = timeout, nil, false
	s.deadline.extend(timeout)
	err := s.raw.Write(step)
	defer func() { s.buffers, s.file = nil, nil }()
	switch {
	case errors.Is(err, os.ErrDeadlineExceeded):
		return Refuse("reply not read", "the peer took nothing within connections.max.idle.ms")
	case err != nil:
		return err
	case errors.Is(s.err, unix.EFAULT), errors.Is(s.err, unix.EIO):
		return unreadable(s.file, s.err)
	default:
		return s.err
	}
}

func (s *socketWriter) writeBuffers(fd uintptr) (done bool) {
	for len(s.buffers) > 0 {
		count := min(len(s.buffers), maxBuffersPerWrite)
		n, err := s.vector.write(fd, s.buffers[:count], s.more || count < len(s.buffers), s.waited)
		if err != nil && !errors.Is(err, unix.EINTR) {
			return s.failed(err)
		}
		for n > 0 {
			taken := min(n, len(s.buffers[0]))
			s.buffers[0] = s.buffers[0][taken:]
			if len(s.buffers[0]) == 0 {
				s.buffers = s.buffers[1:]
			}
			n -= taken
		}
	}
	return true
}

func (s *socketWriter) writeFile(fd uintptr) (done bool) {
	for s.left > 0 {
		position := s.position // Linux advances it and macOS does not
		n, err := unix.Sendfile(int(fd), int(s.fd), &position, s.left)
		if n > 0 {
			s.position += int64(n)
			s.left -= n
		}
		if err != nil && !errors.Is(err, unix.EINTR) {
			return s.failed(err)
		}
		if err == nil && n == 0 {
			return s.failed(unreadable(s.file, errors.New("the segment was truncated")))
		}
	}
	return true
}

// failed reports whether err ends the send; a full socket only pauses it.
func (s *socketWriter) failed(err error) bool {
	if errors.Is(err, unix.EAGAIN) {
		s.deadline.extend(s.timeout)
		s.unsent.blocked()
		s.waited = true
		return false
	}
	s.err = err
	return true
}

// peerLeft reports whether the peer has closed its end, without consuming anything.
func peerLeft(raw syscall.RawConn) (left bool) {
	_ = raw.Control(func(fd uintptr) { // fails only if we closed it ourselves
		n, _, err := unix.Recvfrom(int(fd), make([]byte, 1), unix.MSG_PEEK|unix.MSG_DONTWAIT)
		left = (n == 0 && err == nil) || errors.Is(err, unix.ECONNRESET)
	})
	return left
}

// deadline moves a socket's deadline, but not for every request: that costs a timer update.
type deadline struct {
	set func(time.Time) error
	at  time.Time
}

// extend sets the deadline at least timeout ahead, and at most an eighth more.
// A timeout that is not positive means none.
func (d *deadline) extend(timeout time.Duration) {
	const farOff = 100 * 365 * 24 * time.Hour
	if timeout <= 0 || timeout > farOff {
		timeout = farOff
	}
	slack := timeout / 8
	if left := time.Until(d.at); left < timeout || left > timeout+slack {
		d.at = time.Now().Add(timeout + slack)
		_ = d.set(d.at) // fails only on a closed socket, which the next call reports
	}
}
