package network

import (
	"errors"
	"fmt"
	"net"
	"strconv"

	"golang.org/x/sys/unix"
)

// Endpoint is an address to listen on.
type Endpoint struct {
	Name string
	Host string // empty for every interface
	Port int    // 0 for any free one
	// MaxConnections bounds this listener alone; 0 means no bound of its own.
	MaxConnections int
	// Exempt listeners carry traffic between brokers, which clients must not
	// crowd out: they are not held to the total of connections.
	Exempt bool
}

type listener struct {
	Endpoint
	tcp *net.TCPListener
}

func listen(endpoint Endpoint) (*listener, error) {
	address := net.JoinHostPort(endpoint.Host, strconv.Itoa(endpoint.Port))
	bound, err := net.Listen("tcp", address)
	if err != nil {
		return nil, fmt.Errorf("cannot listen on %s for listener %s: %w", address, endpoint.Name, adviseOnListen(err))
	}
	tcp, _ := bound.(*net.TCPListener)
	return &listener{endpoint, tcp}, nil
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

func setBufferSizes(tcp *net.TCPConn, limits *Limits) (err error) {
	if limits.SendBufferBytes > 0 {
		err = tcp.SetWriteBuffer(limits.SendBufferBytes)
	}
	if limits.ReceiveBufferBytes > 0 && err == nil {
		err = tcp.SetReadBuffer(limits.ReceiveBufferBytes)
	}
	return err
}
