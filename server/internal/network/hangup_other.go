//go:build !linux

package network

import "syscall"

// peerHungUp cannot see past bytes that are still to be read, as it does on Linux.
func peerHungUp(raw syscall.RawConn) bool { return peerLeft(raw) }
