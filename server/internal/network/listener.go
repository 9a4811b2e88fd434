package network

import (
	"context"
	"net"
	"strconv"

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
	tcp *net.TCPListener
}

func listen(endpoint Endpoint) (*listener, error) {
	bound, err := preflight.Listen(context.Background(), endpoint.Name, net.JoinHostPort(endpoint.Host, strconv.Itoa(endpoint.Port)))
	if err != nil {
		return nil, err
	}
	tcp, _ := bound.(*net.TCPListener)
	return &listener{endpoint, tcp}, nil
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
