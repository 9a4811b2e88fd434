package network

import (
	"syscall"

	"golang.org/x/sys/unix"
)

// peerHungUp is peerLeft, but also sees past bytes that are still to be read.
func peerHungUp(raw syscall.RawConn) (left bool) {
	_ = raw.Control(func(fd uintptr) { // fails only if we closed it ourselves
		n, err := unix.Poll([]unix.PollFd{{Fd: int32(fd), Events: unix.POLLRDHUP}}, 0)
		left = n > 0 && err == nil
	})
	return left
}
