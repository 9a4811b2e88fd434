package preflight

import (
	"context"
	"errors"
	"fmt"
	"math"
	"net"
	"net/netip"
	"os"
	"strconv"
	"syscall"

	"golang.org/x/sys/unix"
)

// Socket holds a listener's address. Until Listen, it refuses connections and nobody else can bind there.
type Socket struct {
	name, address string
	file          *os.File
	addr          netip.AddrPort
}

// Bind takes a listener's address, or says what to change. An empty host is every interface, and port 0 any free one.
func Bind(ctx context.Context, name, host string, port int) (*Socket, error) {
	s := &Socket{name: name, address: net.JoinHostPort(host, strconv.Itoa(port))}
	ip, err := netip.IPv6Unspecified(), error(nil)
	if host != "" {
		ip, err = firstAddress(ctx, net.DefaultResolver, host)
	}
	if err == nil {
		err = s.bindAnyFamily(ip, port)
	}
	if err != nil {
		return nil, s.explain(err)
	}
	return s, nil
}

// bindAnyFamily takes either wildcard for both IPv4 and IPv6, as Java does.
func (s *Socket) bindAnyFamily(ip netip.Addr, port int) error {
	if !ip.IsUnspecified() {
		return s.bind(ip, port)
	}
	err := s.bind(netip.IPv6Unspecified(), port)
	if errors.Is(err, unix.EAFNOSUPPORT) || errors.Is(err, unix.EPROTONOSUPPORT) || errors.Is(err, unix.EADDRNOTAVAIL) {
		return s.bind(netip.IPv4Unspecified(), port)
	}
	return err
}

func (s *Socket) bind(ip netip.Addr, port int) error {
	family, address := socketAddress(ip, port)
	syscall.ForkLock.RLock()
	fd, err := unix.Socket(family, unix.SOCK_STREAM, 0)
	if err == nil {
		unix.CloseOnExec(fd)
	}
	syscall.ForkLock.RUnlock()
	if err != nil {
		return err
	}
	if ip.Is6() {
		_ = unix.SetsockoptInt(fd, unix.IPPROTO_IPV6, unix.IPV6_V6ONLY, 0) // some systems have no choice
	}
	if err = bindExclusively(fd, address); err == nil {
		address, err = unix.Getsockname(fd)
	}
	if err != nil {
		_ = unix.Close(fd) // nothing was sent
		return err
	}
	switch bound := address.(type) {
	case *unix.SockaddrInet4:
		port = bound.Port
	case *unix.SockaddrInet6:
		port = bound.Port
	}
	s.file, s.addr = os.NewFile(uintptr(fd), s.name), netip.AddrPortFrom(ip, uint16(port))
	return nil
}

func socketAddress(ip netip.Addr, port int) (family int, address unix.Sockaddr) {
	if ip.Is4() {
		return unix.AF_INET, &unix.SockaddrInet4{Addr: ip.As4(), Port: port}
	}
	zone, _ := strconv.Atoi(ip.Zone()) // it is a number or a name
	if ip.Zone() != "" {
		if link, err := net.InterfaceByName(ip.Zone()); err == nil {
			zone = link.Index
		}
	}
	return unix.AF_INET6, &unix.SockaddrInet6{Addr: ip.As16(), Port: port, ZoneId: uint32(zone)}
}

// bindExclusively uses SO_REUSEADDR only to get past the lingering connections of an earlier process.
// While it is set, Linux lets others bind an address on which nobody listens yet.
func bindExclusively(fd int, address unix.Sockaddr) error {
	err := unix.Bind(fd, address)
	if !errors.Is(err, unix.EADDRINUSE) {
		return err
	}
	if err := unix.SetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_REUSEADDR, 1); err != nil {
		return err
	}
	if err := unix.Bind(fd, address); err != nil {
		return err
	}
	return unix.SetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_REUSEADDR, 0)
}

// Addr returns the address to which the socket is bound.
func (s *Socket) Addr() netip.AddrPort { return s.addr }

// Listen makes the socket a listener, whose connections inherit the sizes of the buffers. They are set
// first, as TCP agrees on its window in the handshake. The kernel chooses a size that is not positive.
func (s *Socket) Listen(sendBufferBytes, receiveBufferBytes int) (*net.TCPListener, error) {
	fd := int(s.file.Fd())
	for option, value := range map[int]int{unix.SO_REUSEADDR: 1, unix.SO_SNDBUF: sendBufferBytes, unix.SO_RCVBUF: receiveBufferBytes} {
		if value > 0 {
			_ = unix.SetsockoptInt(fd, unix.SOL_SOCKET, option, value) // macOS refuses a size that Linux would lower
		}
	}
	if err := unix.Listen(fd, math.MaxUint16); err != nil { // the kernel lowers the backlog to its own limit
		return nil, s.explain(err)
	}
	listener, err := net.FileListener(s.file)
	if err != nil {
		return nil, s.explain(err)
	}
	tcp, _ := listener.(*net.TCPListener)
	_ = s.Close() // the listener has a descriptor of its own
	return tcp, nil
}

// Close gives the address up, unless Listen has succeeded.
func (s *Socket) Close() error { return s.file.Close() }

func (s *Socket) explain(err error) error {
	return fmt.Errorf("cannot listen on %s for listener %s: %w", s.address, s.name, adviseOnListen(err))
}

func adviseOnListen(err error) error {
	switch {
	case errors.Is(err, unix.EADDRINUSE):
		return fmt.Errorf("%w; stop the program that uses the port, or change it in listeners", unix.EADDRINUSE)
	case errors.Is(err, unix.EACCES):
		return fmt.Errorf("%w; choose a port above 1023 in listeners", unix.EACCES)
	case errors.Is(err, unix.EADDRNOTAVAIL):
		return fmt.Errorf("%w; listeners takes an address of this machine, and advertised.listeners the one that clients use",
			unix.EADDRNOTAVAIL)
	default:
		return fmt.Errorf("%w; check the host and port in listeners", err)
	}
}
