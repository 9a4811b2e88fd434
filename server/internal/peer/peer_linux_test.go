package peer

import (
	"net"
	"testing"

	"golang.org/x/sys/unix"
)

// The window is agreed in the handshake, so a size that is set afterwards comes too late for it.
func TestTheHandshakeOffersAWindowThatFitsTheReceiveBuffer(t *testing.T) {
	const bufferBytes = 8 << 10
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	leader, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	must(err)
	defer func() { must(leader.Close()) }()
	dialled, err := dialTCP(t.Context(), leader.Addr().String(), bufferBytes)
	must(err)
	defer func() { must(dialled.Close()) }()
	accepted, err := leader.AcceptTCP()
	must(err)
	defer func() { must(accepted.Close()) }()

	raw, err := accepted.SyscallConn()
	must(err)
	must(raw.Control(func(fd uintptr) {
		// Linux doubles the size, for its own bookkeeping.
		if info, err := unix.GetsockoptTCPInfo(int(fd), unix.IPPROTO_TCP, unix.TCP_INFO); err != nil || info.Snd_wnd > 2*bufferBytes {
			t.Errorf("the window is %d bytes, %v", info.Snd_wnd, err)
		}
	}))
}
