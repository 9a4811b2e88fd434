package servertest

import (
	"fmt"
	"runtime"
	"sync"
	"syscall"

	"golang.org/x/sys/unix"
)

// port is a free port of 127.0.0.1. On Linux it stays reserved while its broker is down, by a socket that is bound
// but does not listen. Otherwise a parallel test's broker could take it, and be found by this test's clients.
type port struct {
	addr    string
	release func() // safe to repeat
}

func reservePort() (*port, error) {
	syscall.ForkLock.RLock()
	fd, err := unix.Socket(unix.AF_INET, unix.SOCK_STREAM, 0)
	if err == nil {
		unix.CloseOnExec(fd)
	}
	syscall.ForkLock.RUnlock()
	if err != nil {
		return nil, err
	}
	p := &port{release: sync.OnceFunc(func() { _ = unix.Close(fd) })} // nothing was written
	p.addr, err = bindShared(fd)
	if err != nil || runtime.GOOS != "linux" { // where the broker could not bind it too
		p.release()
	}
	return p, err
}

func bindShared(fd int) (addr string, err error) {
	if err := unix.SetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_REUSEADDR, 1); err != nil {
		return "", err
	}
	if err := unix.Bind(fd, &unix.SockaddrInet4{Addr: [4]byte{127, 0, 0, 1}}); err != nil {
		return "", err
	}
	bound, err := unix.Getsockname(fd)
	if err != nil {
		return "", err
	}
	return fmt.Sprint("127.0.0.1:", bound.(*unix.SockaddrInet4).Port), nil
}
