package vfs

import (
	"fmt"
	"runtime/debug"
	"syscall"
)

// Guard runs read, which touches mapped memory. A page that the disk cannot
// supply becomes an I/O error instead of ending the process.
func Guard(read func() error) (err error) {
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() {
		r := recover()
		if _, isFault := r.(interface{ Addr() uintptr }); isFault {
			err = fmt.Errorf("read a mapped file: %w", syscall.EIO)
		} else if r != nil {
			panic(r)
		}
	}()
	return read()
}
