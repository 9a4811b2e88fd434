package preflight

import (
	"errors"
	"net"
	"strconv"
	"syscall"
	"testing"
)

func TestABoundSocketKeepsOthersOutAndTakesConnectionsOnlyOnceItListens(t *testing.T) {
	for _, host := range []string{"127.0.0.1", "localhost"} {
		s, err := Bind(t.Context(), "A", host, 0)
		if err != nil {
			t.Fatal(err)
		}
		port := int(s.Addr().Port())
		address := net.JoinHostPort("127.0.0.1", strconv.Itoa(port))
		_, bindErr := Bind(t.Context(), "B", host, port)
		_, listenErr := net.Listen("tcp", address)
		_, dialErr := net.Dial("tcp", address)
		if !errors.Is(bindErr, syscall.EADDRINUSE) || !errors.Is(listenErr, syscall.EADDRINUSE) || !errors.Is(dialErr, syscall.ECONNREFUSED) {
			t.Errorf("binding gave %v, listening %v and connecting %v", bindErr, listenErr, dialErr)
		}
		listener, err := s.Listen(-1, -1)
		if err != nil {
			t.Fatal(err)
		}
		conn, err := net.Dial("tcp", address)
		if err == nil {
			err = errors.Join(conn.Close(), listener.Close())
		}
		if err != nil {
			t.Fatal(err)
		}
	}
}

func TestAnAddressIsBoundAgainWhileItsConnectionsLinger(t *testing.T) {
	port := 0
	for range 3 {
		s, err := Bind(t.Context(), "A", "127.0.0.1", port)
		if err != nil {
			t.Fatal(err)
		}
		port = int(s.Addr().Port())
		listener, err := s.Listen(-1, -1)
		if err != nil {
			t.Fatal(err)
		}
		client, err := net.Dial("tcp", s.Addr().String())
		if err != nil {
			t.Fatal(err)
		}
		accepted, err := listener.Accept()
		if err != nil {
			t.Fatal(err)
		}
		// The side that closes first is left in TIME_WAIT.
		if err := errors.Join(accepted.Close(), client.Close(), listener.Close()); err != nil {
			t.Fatal(err)
		}
	}
}
