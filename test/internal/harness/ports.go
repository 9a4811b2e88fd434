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
	claims := filepath.Join(os.TempDir(), fmt.Sprint("millrace-test-ports-", os.Getuid()))
	Check(tb, os.MkdirAll(claims, 0o755))
	var err error
	for range 100 {
		port := strconv.Itoa(firstPort + rand.IntN(portCount))
		var claim *os.File
		if claim, err = lockFile(filepath.Join(claims, port), unix.LOCK_EX|unix.LOCK_NB); err != nil {
			continue
		}
		addr := net.JoinHostPort("127.0.0.1", port)
		if err = tryBind(addr); err == nil {
			tb.Cleanup(func() { Check(tb, claim.Close()) })
			return addr
		}
		err = errors.Join(err, claim.Close())
	}
	tb.Fatalf("found no free port: %v", err)
	return ""
}

func tryBind(addr string) error {
	listener, err := net.Listen("tcp", addr)
	if err != nil {
		return err
	}
	return listener.Close()
}

func portOf(addr string) string {
	_, port, _ := net.SplitHostPort(addr)
	return port
}
