package network

import (
	"errors"
	"syscall"

	"golang.org/x/sys/unix"
)

// peerLeft reports whether the peer has closed its end, without consuming anything.
func peerLeft(raw syscall.RawConn) (left bool) {
	_ = raw.Control(func(fd uintptr) { // fails only if we closed it ourselves
		n, _, err := unix.Recvfrom(int(fd), make([]byte, 1), unix.MSG_PEEK|unix.MSG_DONTWAIT)
		left = (n == 0 && err == nil) || errors.Is(err, unix.ECONNRESET)
	})
	return left
}
