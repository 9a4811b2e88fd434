//go:build integration && linux

package faults

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/millrace-broker/millrace/test/internal/harness"
)

// router returns where a connection is to go on, or "". Its first bytes have arrived.
type router func(caller net.Conn, requests *bufio.Reader) string

// senderPattern finds a broker's id in the client ids that brokers give each other.
var senderPattern = regexp.MustCompile(`(?:broker|controller)-([1-3])`)

func byClientID(t *testing.T, links []*harness.Proxy) router {
	t.Helper()
	return func(_ net.Conn, requests *bufio.Reader) string {
		const throughClientID = 14 + len("controller-1")
		header, _ := requests.Peek(min(requests.Buffered(), throughClientID))
		sender := senderPattern.FindSubmatch(header)
		if sender == nil {
			t.Errorf("no broker's client id in the request %q", header)
			return ""
		}
		return links[sender[1][0]-'1'].Addr()
	}
}

// byProcess is for connections that are encrypted. Those of the test itself go straight to the server.
func byProcess(nodes []*node, links []*harness.Proxy, server string) router {
	return func(caller net.Conn, _ *bufio.Reader) string {
		port := caller.RemoteAddr().(*net.TCPAddr).Port
		for i, n := range nodes {
			if hasConnection(int(n.pid.Load()), port, caller.LocalAddr().(*net.TCPAddr).Port) {
				return links[i].Addr()
			}
		}
		return server
	}
}

// hasConnection borrows each of a process's descriptors, as /proc/net/tcp would list every socket of the machine.
func hasConnection(pid, fromPort, toPort int) bool {
	process, err := unix.PidfdOpen(pid, 0)
	if err != nil {
		return false
	}
	defer unix.Close(process)                                     //nolint:errcheck // it was only read
	descriptors, _ := os.ReadDir(fmt.Sprintf("/proc/%d/fd", pid)) // A process that has ended has none.
	portOf := func(address unix.Sockaddr, _ error) int {
		if inet, ok := address.(*unix.SockaddrInet4); ok {
			return inet.Port
		}
		return 0
	}
	return slices.ContainsFunc(descriptors, func(entry os.DirEntry) bool {
		number, _ := strconv.Atoi(entry.Name())
		if target, _ := os.Readlink(fmt.Sprintf("/proc/%d/fd/%d", pid, number)); !strings.HasPrefix(target, "socket:") {
			return false // A borrowed file would keep its lock, and its disk.
		}
		borrowed, err := unix.PidfdGetfd(process, number, 0)
		if err != nil {
			return false
		}
		defer unix.Close(borrowed) //nolint:errcheck // likewise
		return portOf(unix.Getsockname(borrowed)) == fromPort && portOf(unix.Getpeername(borrowed)) == toPort
	})
}

// startSwitch returns the address that a node gives to the others. Each
// connection to it goes on over the link of the node that opened it, so that
// each direction between two nodes can be broken on its own.
func startSwitch(t *testing.T, choose router) string {
	t.Helper()
	listener := harness.Listen(t)
	var running sync.WaitGroup
	running.Go(func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			running.Go(func() { route(conn, choose) })
		}
	})
	t.Cleanup(func() {
		harness.Check(t, listener.Close())
		running.Wait()
	})
	return listener.Addr().String()
}

func route(caller net.Conn, choose router) {
	defer hangUp(caller)
	requests := bufio.NewReader(caller)
	if _, err := requests.Peek(1); err != nil {
		return
	}
	link, err := net.Dial("tcp", choose(caller, requests))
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
