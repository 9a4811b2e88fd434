//go:build integration && linux

package faults

import (
	"bufio"
	"io"
	"net"
	"regexp"
	"sync"
	"testing"

	"github.com/millrace-broker/millrace/test/internal/harness"
)

// senderPattern finds a broker's id in the client ids that brokers give each other.
var senderPattern = regexp.MustCompile(`(?:broker|controller)-([1-3])`)

// startSwitch returns the address that a broker advertises to its peers. Each
// connection to it goes on over the link of the broker that opened it, so that
// each direction between two brokers can be broken on its own.
func startSwitch(t *testing.T, links []*harness.Proxy) string {
	t.Helper()
	listener := harness.Listen(t)
	var running sync.WaitGroup
	running.Go(func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			running.Go(func() { route(t, conn, links) })
		}
	})
	t.Cleanup(func() {
		harness.Check(t, listener.Close())
		running.Wait()
	})
	return listener.Addr().String()
}

func route(t *testing.T, caller net.Conn, links []*harness.Proxy) {
	t.Helper()
	defer hangUp(caller)
	const throughClientID = 14 + len("controller-1")
	requests := bufio.NewReader(caller)
	if _, err := requests.Peek(1); err != nil {
		return
	}
	header, _ := requests.Peek(min(requests.Buffered(), throughClientID))
	sender := senderPattern.FindSubmatch(header)
	if sender == nil {
		t.Errorf("no broker's client id in the request %q", header)
		return
	}
	link, err := net.Dial("tcp", links[sender[1][0]-'1'].Addr())
	if err != nil {
		return
	}
	var sending sync.WaitGroup
	sending.Go(func() { relay(link, requests) })
	relay(caller, link)
	sending.Wait()
}

func relay(to net.Conn, from io.Reader) {
	_, _ = io.Copy(to, from) // links break on purpose
	hangUp(to)
}

func hangUp(conn net.Conn) { _ = conn.Close() }
