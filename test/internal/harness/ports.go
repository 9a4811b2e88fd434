package harness

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"os"
	"path/filepath"
	"strconv"
	"testing"

	"golang.org/x/sys/unix"
)

// Ports come from below the ephemeral range, where no outgoing connection can
// take one while its server restarts.
const firstPort, portCount = 20000, 10000

// FreeAddr returns a loopback address that nothing listens on, and that no
// other test, in any process, is given until this one ends.
func FreeAddr(tb testing.TB) string {
	tb.Helper()
	listener := Listen(tb)
	Check(tb, listener.Close())
	return listener.Addr().String()
}

// Listen is for a server in the test's own process, and the caller closes the listener. Listening
// on a [FreeAddr] at once can fail: a child that another test forks holds the probe open until it execs.
func Listen(tb testing.TB) net.Listener {
	tb.Helper()
	claims := filepath.Join(os.TempDir(), fmt.Sprint("millrace-test-ports-", os.Getuid()))
	Check(tb, os.MkdirAll(claims, 0o755))
	var err error
	for range 100 {
		port := strconv.Itoa(firstPort + rand.IntN(portCount))
		var claim *os.File
		if claim, err = lockFile(filepath.Join(claims, port), unix.LOCK_EX|unix.LOCK_NB); err != nil {
			continue
		}
		var listener net.Listener
		if listener, err = net.Listen("tcp", net.JoinHostPort("127.0.0.1", port)); err == nil {
			tb.Cleanup(func() { Check(tb, claim.Close()) })
			return listener
		}
		err = errors.Join(err, claim.Close())
	}
	tb.Fatalf("found no free port: %v", err)
	return nil
}

func portOf(addr string) string {
	_, port, _ := net.SplitHostPort(addr)
	return port
}
