package network

import (
	"net"
	"testing"

	"golang.org/x/sys/unix"
)

// The window is agreed in the handshake, so a size that is set afterwards comes too late for it.
func TestTheHandshakeOffersAWindowThatFitsTheReceiveBuffer(t *testing.T) {
	const bufferBytes = 8 << 10
	sendBuffer := make(chan int, 1)
	s := startServer(t, func(l *Limits) { l.ReceiveBufferBytes, l.SendBufferBytes = bufferBytes, bufferBytes },
		func(c *Conn, frame []byte) error {
			_ = c.raw.Control(func(fd uintptr) {
				size, _ := unix.GetsockoptInt(int(fd), unix.SOL_SOCKET, unix.SO_SNDBUF)
				sendBuffer <- size
			})
			return replyWithChecksum(c, frame)
		})
	conn := dial(t, s, "CLIENT")
	raw, err := conn.(*net.TCPConn).SyscallConn()
	must(t, err)
	must(t, raw.Control(func(fd uintptr) {
		// Linux doubles the size, for its own bookkeeping.
		if info, err := unix.GetsockoptTCPInfo(int(fd), unix.IPPROTO_TCP, unix.TCP_INFO); err != nil || info.Snd_wnd > 2*bufferBytes {
			t.Errorf("the window is %d bytes, %v", info.Snd_wnd, err)
		}
	}))
	must(t, roundTrip(conn, minFrameBytes))
	if size := <-sendBuffer; size != 2*bufferBytes {
		t.Errorf("the accepted socket's send buffer has %d bytes", size)
	}
}
