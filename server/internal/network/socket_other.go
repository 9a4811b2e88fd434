//go:build !linux

package network

import (
	"runtime"
	"syscall"

	"golang.org/x/sys/unix"
)

func readSocket(fd uintptr, p []byte) (int, error) {
	n, err := unix.Read(int(fd), p)
	return max(n, 0), err
}

func yield() { runtime.Gosched() }

func (*socketWriter) cork(bool) {}

type vectorWriter struct{}

// write sends some prefix of buffers. Only Linux can be told that more follows.
func (vectorWriter) write(fd uintptr, buffers [][]byte, _, _ bool) (int, error) {
	n, err := unix.Writev(int(fd), buffers)
	return max(n, 0), err
}

// peerHungUp cannot see past bytes that are still to be read, as it does on Linux.
func peerHungUp(raw syscall.RawConn) bool { return peerLeft(raw) }
