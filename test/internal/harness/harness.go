// Package harness runs real processes for the integration tests: Millrace,
// Apache Kafka and its tools, ZooKeeper and kcat.
//
// Everything listens on loopback, belongs to the test that started it, and is
// killed when that test ends; on Linux also when the test process dies. A
// server's log is shown if its test fails. What cannot be done fails the test,
// so call the functions here from the test's own goroutine.
//
// Kafka is fetched, and the millrace binary built, into .tools at the root of
// the repository. The go command does not see that the tests depend on that
// binary's source: run them with -count=1.
package harness

import (
	"os"
	"testing"
	"time"
)

// Patience bounds every wait. It is long because tests share few cores.
const Patience = 2 * time.Minute

// Await polls attempt until it returns nil, and returns its last error if that
// takes longer than [Patience].
func Await(attempt func() error) error {
	deadline := time.Now().Add(Patience)
	for pause := 2 * time.Millisecond; ; pause = min(2*pause, 100*time.Millisecond) {
		if err := attempt(); err == nil || time.Now().After(deadline) {
			return err
		}
		time.Sleep(pause)
	}
}

// Eventually fails the test if [Await] gives up.
func Eventually(tb testing.TB, what string, attempt func() error) {
	tb.Helper()
	if err := Await(attempt); err != nil {
		tb.Fatalf("gave up waiting for %s: %v", what, err)
	}
}

// Check fails the test at once if err is not nil.
func Check(tb testing.TB, err error) {
	tb.Helper()
	if err != nil {
		tb.Fatal(err)
	}
}

func writeFile(tb testing.TB, path, content string) {
	tb.Helper()
	Check(tb, os.WriteFile(path, []byte(content), 0o644))
}
