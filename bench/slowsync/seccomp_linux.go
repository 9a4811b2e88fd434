package main

import (
	"errors"
	"os"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

// interceptSyncs has the syncs of this thread, and of what it starts, wait for an answer on the listener.
func interceptSyncs() (listener *os.File, err error) {
	const (
		load   = unix.BPF_LD | unix.BPF_W | unix.BPF_ABS
		equals = unix.BPF_JMP | unix.BPF_JEQ | unix.BPF_K
		hasAny = unix.BPF_JMP | unix.BPF_JSET | unix.BPF_K
		answer = unix.BPF_RET | unix.BPF_K
		// Positions in struct seccomp_data, on a little-endian machine.
		callNumber, sixthArgument = 0, 56
	)
	filter := []unix.SockFilter{ // Jt and Jf are how many lines to skip if true, and if false.
		{Code: load, K: callNumber},
		{Code: equals, K: unix.SYS_FSYNC, Jt: 6},
		{Code: equals, K: unix.SYS_FDATASYNC, Jt: 5},
		{Code: equals, K: unix.SYS_SYNCFS, Jt: 4},
		{Code: equals, K: unix.SYS_MSYNC, Jt: 3},
		{Code: equals, K: unix.SYS_PWRITEV2, Jf: 3},
		{Code: load, K: sixthArgument},
		{Code: hasAny, K: unix.RWF_DSYNC | unix.RWF_SYNC, Jf: 1},
		{Code: answer, K: unix.SECCOMP_RET_USER_NOTIF},
		{Code: answer, K: unix.SECCOMP_RET_ALLOW},
	}
	if err := unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0); err != nil {
		return nil, os.NewSyscallError("prctl", err)
	}
	// A signal must not start the wait again, and the kernel must not slow the command with mitigations for sandboxes.
	const flags = unix.SECCOMP_FILTER_FLAG_NEW_LISTENER | unix.SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV |
		unix.SECCOMP_FILTER_FLAG_SPEC_ALLOW
	program := unix.SockFprog{Len: uint16(len(filter)), Filter: &filter[0]}
	fd, _, errno := unix.Syscall(unix.SYS_SECCOMP, unix.SECCOMP_SET_MODE_FILTER, flags, uintptr(unsafe.Pointer(&program)))
	if errno != 0 {
		return nil, os.NewSyscallError("seccomp", errno)
	}
	return os.NewFile(fd, "seccomp listener"), nil
}

// notification is struct seccomp_notif.
type notification struct {
	id uint64
	_  [72]byte
}

// response is struct seccomp_notif_resp.
type response struct {
	id    uint64
	_     int64
	_     int32
	flags uint32
}

// heldCall is a sync that waits.
type heldCall struct {
	id  uint64
	due time.Time
}

// supervise holds each call for the delay, until no process has the filter.
// It waits in the kernel, because the runtime's timers wake up to a millisecond late.
func supervise(listener int, delay time.Duration) error {
	if err := unix.Prctl(unix.PR_SET_TIMERSLACK, 1, 0, 0, 0); err != nil {
		return os.NewSyscallError("prctl", err)
	}
	var held []heldCall
	for {
		for len(held) > 0 && time.Until(held[0].due) <= 0 {
			proceed := response{id: held[0].id, flags: unix.SECCOMP_USER_NOTIF_FLAG_CONTINUE}
			if _, err := control(listener, unix.SECCOMP_IOCTL_NOTIF_SEND, unsafe.Pointer(&proceed)); err != nil {
				return err
			}
			held = held[1:]
		}
		var timeout *unix.Timespec
		if len(held) > 0 {
			timeout = new(unix.NsecToTimespec(max(0, time.Until(held[0].due).Nanoseconds())))
		}
		polled := []unix.PollFd{{Fd: int32(listener), Events: unix.POLLIN}}
		_, err := unix.Ppoll(polled, timeout, nil)
		switch events := polled[0].Revents; {
		case err != nil && !errors.Is(err, unix.EINTR):
			return os.NewSyscallError("ppoll", err)
		case events&(unix.POLLHUP|unix.POLLNVAL) != 0:
			return nil
		case events&unix.POLLIN != 0:
			var call notification
			found, err := control(listener, unix.SECCOMP_IOCTL_NOTIF_RECV, unsafe.Pointer(&call))
			if err != nil {
				return err
			}
			if found {
				held = append(held, heldCall{call.id, time.Now().Add(delay)})
			}
		}
	}
}

// control makes one request of the listener. The call that it is about is not found if a signal has ended it.
func control(listener int, request uintptr, argument unsafe.Pointer) (found bool, err error) {
	for {
		switch _, _, errno := unix.Syscall(unix.SYS_IOCTL, uintptr(listener), request, uintptr(argument)); errno {
		case 0, unix.ENOENT:
			return errno == 0, nil
		case unix.EINTR:
		default:
			return false, os.NewSyscallError("ioctl", errno)
		}
	}
}
