package network

import (
	"runtime"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"
)

// readSocket is read(2). Like vectorWriter's call it cannot block, so the scheduler is not told of it,
// which would wake the runtime's monitor thread and often hand the processor to another thread.
func readSocket(fd uintptr, p []byte) (int, error) {
	n, _, errno := unix.RawSyscall(unix.SYS_READ, fd, uintptr(unsafe.Pointer(unsafe.SliceData(p))), uintptr(len(p)))
	if errno != 0 {
		return 0, errno
	}
	return int(n), nil
}

// yield lets other connections run. While every processor is busy only the monitor
// thread polls the network for them, so an ordinary system call first wakes it.
func yield() {
	_, _, _ = unix.Syscall(unix.SYS_GETPID, 0, 0, 0)
	runtime.Gosched()
}

// cork has the kernel send only full packets, until it is taken out again.
func (s *socketWriter) cork(in bool) {
	value := 0
	if in {
		value = 1
	}
	_ = s.raw.Control(func(fd uintptr) { // a closed socket fails the send too
		_ = unix.SetsockoptInt(int(fd), unix.IPPROTO_TCP, unix.TCP_CORK, value)
	})
}

// vectorWriter calls sendmsg itself, because the wrappers allocate a vector for each call.
type vectorWriter struct {
	iovecs []unix.Iovec
}

// write sends some prefix of buffers. With more set the kernel holds a short
// tail back, so that a header shares its packet with the records that follow.
//
// Mapped records were in memory when they were gathered. After a wait for the peer they may have
// to come from the disk again, so a late call is one that the scheduler is told of.
func (v *vectorWriter) write(fd uintptr, buffers [][]byte, more, late bool) (int, error) {
	v.iovecs = v.iovecs[:0]
	for _, b := range buffers {
		iovec := unix.Iovec{Base: &b[0]}
		iovec.SetLen(len(b))
		v.iovecs = append(v.iovecs, iovec)
	}
	message := unix.Msghdr{Iov: &v.iovecs[0]}
	message.SetIovlen(len(v.iovecs))
	flags := uintptr(unix.MSG_NOSIGNAL)
	if more {
		flags |= unix.MSG_MORE
	}
	var n uintptr
	var errno unix.Errno
	if late {
		n, _, errno = unix.Syscall(unix.SYS_SENDMSG, fd, uintptr(unsafe.Pointer(&message)), flags)
	} else {
		n, _, errno = unix.RawSyscall(unix.SYS_SENDMSG, fd, uintptr(unsafe.Pointer(&message)), flags)
	}
	clear(v.iovecs)
	if errno != 0 {
		return 0, errno
	}
	return int(n), nil
}

// peerHungUp is peerLeft, but also sees past bytes that are still to be read.
func peerHungUp(raw syscall.RawConn) (left bool) {
	_ = raw.Control(func(fd uintptr) { // fails only if we closed it ourselves
		n, err := unix.Poll([]unix.PollFd{{Fd: int32(fd), Events: unix.POLLRDHUP}}, 0)
		left = n > 0 && err == nil
	})
	return left
}
