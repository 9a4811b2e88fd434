//go:build !linux

package network

import "golang.org/x/sys/unix"

type vectorWriter struct{}

// write sends some prefix of buffers. Only Linux can be told that more follows.
func (vectorWriter) write(fd uintptr, buffers [][]byte, _ bool) (int, error) {
	n, err := unix.Writev(int(fd), buffers)
	return max(n, 0), err
}
