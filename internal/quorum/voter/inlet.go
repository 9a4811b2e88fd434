package voter

import (
	"net"
	"sync"
)

// inlet is a listener that is handed its connections.
type inlet struct {
	conns   chan net.Conn
	closed  chan struct{}
	closing sync.Once
}

func newInlet() *inlet { return &inlet{conns: make(chan net.Conn), closed: make(chan struct{})} }

// hand closes a connection that nobody will accept.
func (i *inlet) hand(conn net.Conn) {
	select {
	case i.conns <- conn:
	case <-i.closed:
		_ = conn.Close() // Its peer finds out.
	}
}

func (i *inlet) Accept() (net.Conn, error) {
	select {
	case conn := <-i.conns:
		return conn, nil
	case <-i.closed:
		return nil, net.ErrClosed
	}
}

func (i *inlet) shut() { i.closing.Do(func() { close(i.closed) }) }

func (i *inlet) Close() error {
	i.shut()
	return nil
}

func (i *inlet) Addr() net.Addr { return &net.TCPAddr{} }
