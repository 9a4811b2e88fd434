package serve_test

import (
	"bufio"
	"context"
	"io"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/millrace-broker/millrace/cmd/millrace/internal/cli"
	"github.com/millrace-broker/millrace/cmd/millrace/internal/serve"
)

// asBroker, in the environment, makes the test binary run "serve": only a process of its own has a real standard error.
const asBroker = "MILLRACE_TEST_AS_BROKER"

func TestMain(m *testing.M) {
	if os.Getenv(asBroker) != "" {
		os.Exit(cli.Run(context.Background(), serve.Command(), os.Args[1:], os.Stdout, os.Stderr))
	}
	signal.Notify(make(chan os.Signal, 1), syscall.SIGHUP) // or under nohup the brokers would inherit that it is ignored
	m.Run()
}

type process struct {
	*exec.Cmd
	t   *testing.T
	dir string
	// The ends of the pipe that is its standard error.
	reader, writer *os.File
	lines          *bufio.Scanner
}

// startProcess runs a broker after a line of the shell's, and returns once it serves.
func startProcess(t *testing.T, prelude string) *process {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), 30*time.Second)
	t.Cleanup(cancel)
	p := &process{t: t, dir: t.TempDir()}
	p.Cmd = exec.CommandContext(ctx, "sh", "-c", prelude+"\n"+`exec "$0" "$@"`, os.Args[0], "--override", "log.dirs="+p.dir,
		"--override", "listeners=PLAINTEXT://127.0.0.1:0", "--override", "millrace.http.listener=", "--log-level", "debug")
	var err error
	p.reader, p.writer, err = os.Pipe()
	p.must(err)
	t.Cleanup(func() { _, _ = p.reader.Close(), p.writer.Close() }) // a test may have closed one
	p.Env, p.Stderr, p.lines = append(os.Environ(), asBroker+"=1"), p.writer, bufio.NewScanner(p.reader)
	p.must(p.Start())
	p.must(p.reader.SetReadDeadline(time.Now().Add(time.Minute)))
	p.awaitLine("broker started")
	return p
}

func (p *process) must(err error) {
	p.t.Helper()
	if err != nil {
		p.t.Fatal(err)
	}
}

func (p *process) awaitLine(text string) {
	p.t.Helper()
	for p.lines.Scan() {
		if strings.Contains(p.lines.Text(), text) {
			return
		}
	}
	p.t.Fatalf("no line has %q", text)
}

func (p *process) stopCleanlyBy(signals ...syscall.Signal) {
	p.t.Helper()
	for _, s := range signals {
		p.must(p.Process.Signal(s))
	}
	p.must(p.Wait())
	_, err := os.Stat(filepath.Join(p.dir, ".kafka_cleanshutdown"))
	p.must(err)
}

func TestAHangUpStopsTheBrokerCleanly(t *testing.T) {
	startProcess(t, "").stopCleanlyBy(syscall.SIGHUP)
}

func TestUnderNohupAHangUpDoesNothing(t *testing.T) {
	p := startProcess(t, "trap '' HUP")
	p.must(p.Process.Signal(syscall.SIGHUP))
	p.must(p.Process.Signal(syscall.SIGUSR1))
	p.awaitLine("memory in use")
	p.stopCleanlyBy(syscall.SIGTERM)
	p.awaitLine("terminated signal received")
}

func TestTheBrokerOutlivesTheReaderOfItsLog(t *testing.T) {
	p := startProcess(t, "")
	p.must(p.reader.Close())
	p.stopCleanlyBy(syscall.SIGUSR1, syscall.SIGTERM)
}

func TestTheBrokerDoesNotWaitForTheReaderOfItsLog(t *testing.T) {
	p := startProcess(t, "")
	go func() { _, _ = p.writer.Write(make([]byte, 4<<20)) }() // It fills the pipe, and fails when that is closed.
	_, err := io.ReadFull(p.reader, make([]byte, 1))
	p.must(err)
	p.stopCleanlyBy(syscall.SIGUSR1, syscall.SIGTERM)
}
