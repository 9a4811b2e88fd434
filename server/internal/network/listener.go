package network

import (
	"net"

	"github.com/millrace-broker/millrace/internal/preflight"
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
	socket *preflight.Socket
	tcp    *net.TCPListener // nil until it listens
}

func (l *listener) listen(limits *Limits) (err error) {
	if l.tcp == nil {
		l.tcp, err = l.socket.Listen(limits.SendBufferBytes, limits.ReceiveBufferBytes)
	}
	return err
}

// close ignores errors, which come only from repeating it.
func (l *listener) close() {
	if l.tcp == nil {
		_ = l.socket.Close()
	} else {
		_ = l.tcp.Close()
	}
}
