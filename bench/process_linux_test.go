package bench

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"runtime"
	"runtime/pprof"
	"syscall"
	"testing"
	"time"

	"github.com/millrace-broker/millrace/bench/internal/ceiling"
	"github.com/millrace-broker/millrace/server"
)

// A server under test is this test binary again, so that its CPU is counted apart from the client's.
const (
	serverVariable = "MILLRACE_BENCH_SERVER"
	// profileVariable names a file to which each Millrace process writes a CPU profile.
	profileVariable = "MILLRACE_BENCH_PROFILE"

	// The kinds of server. The first two acknowledge only what is on disk.
	millrace, bare                 = "millrace", "ceiling"
	unsyncedMillrace, unsyncedBare = "unsynced millrace", "unsynced ceiling"
)

func TestMain(m *testing.M) {
	kind := os.Getenv(serverVariable)
	if kind == "" {
		os.Exit(m.Run())
	}
	var s shape
	_, err := fmt.Sscan(os.Args[2], &s.batchBytes, &s.partitions)
	if err == nil {
		err = runServer(kind, os.Args[1], s)
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

// runServer prints its address, and then its usage for each line of input, until the input ends.
func runServer(kind, dir string, s shape) (err error) {
	var address string
	switch kind {
	case bare, unsyncedBare:
		address, err = ceiling.Start(ceiling.Options{
			Address: "127.0.0.1:0", Dir: dir, Partitions: connections * s.partitions, Capacity: 2 * roundBytes, Sync: kind == bare,
		})
	case millrace:
		address, err = startMillrace(dir)
	case unsyncedMillrace:
		address, err = startMillrace(dir, "millrace.durability=replication")
	}
	defer pprof.StopCPUProfile()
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

func startMillrace(dir string, settings ...string) (address string, err error) {
	settings = append(settings, "listeners=PLAINTEXT://127.0.0.1:0", "log.dirs="+dir)
	broker, err := server.Start(context.Background(), server.Options{Settings: settings})
	if err != nil {
		return "", err
	}
	if path := os.Getenv(profileVariable); path != "" {
		file, err := os.Create(path)
		if err != nil {
			return "", err
		}
		return broker.Addr(), pprof.StartCPUProfile(file)
	}
	return broker.Addr(), nil
}

// process is a running server.
type process struct {
	tb           testing.TB
	address, dir string
	command      *exec.Cmd
	input        io.WriteCloser
	output       *bufio.Reader
}

func startProcess(tb testing.TB, kind string, s shape) *process {
	tb.Helper()
	p := &process{tb: tb, dir: tb.TempDir()}
	p.command = exec.CommandContext(tb.Context(), os.Args[0], p.dir, fmt.Sprint(s.batchBytes, s.partitions))
	p.command.Env, p.command.Stderr = append(os.Environ(), serverVariable+"="+kind), os.Stderr
	output, err := p.command.StdoutPipe()
	must(tb, err)
	p.input, err = p.command.StdinPipe()
	must(tb, err)
	must(tb, p.command.Start())
	p.output = bufio.NewReader(output)
	_, err = fmt.Fscanln(p.output, &p.address)
	must(tb, err)
	return p
}

// usage is what a server has spent.
type usage struct {
	cpu         time.Duration
	allocations int64
}

func (p *process) usage() (u usage) {
	_, err := fmt.Fprintln(p.input)
	must(p.tb, err)
	_, err = fmt.Fscanln(p.output, &u.cpu, &u.allocations)
	must(p.tb, err)
	return u
}

// stop also deletes the data, so that writing it back does not disturb the next run.
func (p *process) stop() {
	must(p.tb, p.input.Close())
	must(p.tb, p.command.Wait())
	must(p.tb, os.RemoveAll(p.dir))
}
