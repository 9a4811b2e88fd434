package bench

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"syscall"
	"testing"
	"time"

	"github.com/millrace-broker/millrace/bench/internal/ceiling"
	"github.com/millrace-broker/millrace/server"
)

// A server under test is this test binary again, so that its CPU is counted apart from the client's.
const (
	serverVariable = "MILLRACE_BENCH_SERVER"

	// The kinds of server.
	millrace, bare = "millrace", "ceiling"
)

func TestMain(m *testing.M) {
	kind := os.Getenv(serverVariable)
	if kind == "" {
		os.Exit(m.Run())
	}
	var s shape
	var capacity int
	_, err := fmt.Sscan(os.Args[2], &s.durability, &s.partitions, &capacity)
	if err == nil {
		err = runServer(kind, os.Args[1], s, capacity)
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

// runServer prints its address, and then its usage for each line of input, until the input ends.
func runServer(kind, dir string, s shape, capacity int) (err error) {
	var address string
	if kind == bare {
		address, err = ceiling.Start(ceiling.Options{
			Address: "127.0.0.1:0", Dir: dir, Partitions: s.partitions, Capacity: capacity, Sync: s.durability == disk,
		})
	} else {
		address, _, err = startMillrace(dir, s)
	}
	if err != nil {
		return err
	}
	fmt.Println(address)
	for lines := bufio.NewScanner(os.Stdin); lines.Scan(); {
		var spent syscall.Rusage
		if err := syscall.Getrusage(syscall.RUSAGE_SELF, &spent); err != nil {
			return err
		}
		var memory runtime.MemStats
		runtime.ReadMemStats(&memory)
		fmt.Println(spent.Utime.Nano()+spent.Stime.Nano(), memory.Mallocs)
	}
	return nil
}

func startMillrace(dir string, s shape) (address string, stop func() error, err error) {
	broker, err := server.Start(context.Background(), server.Options{Settings: []string{
		"listeners=PLAINTEXT://127.0.0.1:0", "log.dirs=" + dir, "millrace.durability=" + s.durability,
		fmt.Sprint("message.max.bytes=", maxBatchBytes),
	}})
	if err != nil {
		return "", nil, err
	}
	return broker.Addr(), broker.Close, nil
}

// usage is what a server has spent.
type usage struct {
	cpu         time.Duration
	allocations int64
}

// target is a running server.
type target struct {
	tb           testing.TB
	address, dir string
	usage        func() usage
	shutDown     func() error
}

// startTarget runs a server with room for that many bytes. Millrace runs in this process if a profile must show it.
func startTarget(tb testing.TB, kind string, s shape, bytes int) *target {
	tb.Helper()
	t := &target{tb: tb, dir: tb.TempDir(), usage: func() usage { return usage{} }}
	if kind == millrace && profiling() {
		var err error
		t.address, t.shutDown, err = startMillrace(t.dir, s)
		must(tb, err)
		return t
	}
	records, _ := s.batch()
	capacity := 2 * (bytes + len(records)*s.partitions)
	command := exec.CommandContext(tb.Context(), os.Args[0], t.dir, fmt.Sprintln(s.durability, s.partitions, capacity))
	command.Env, command.Stderr = append(os.Environ(), serverVariable+"="+kind), os.Stderr
	pipe, err := command.StdoutPipe()
	must(tb, err)
	input, err := command.StdinPipe()
	must(tb, err)
	must(tb, command.Start())
	output := bufio.NewReader(pipe)
	_, err = fmt.Fscanln(output, &t.address)
	must(tb, err)
	t.usage = func() (u usage) {
		_, err := fmt.Fprintln(input)
		must(tb, err)
		_, err = fmt.Fscanln(output, &u.cpu, &u.allocations)
		must(tb, err)
		return u
	}
	t.shutDown = func() error { return errors.Join(input.Close(), command.Wait()) }
	return t
}

// stop also deletes the data, so that writing it back does not disturb the next run.
func (t *target) stop() {
	must(t.tb, t.shutDown())
	must(t.tb, os.RemoveAll(t.dir))
}
