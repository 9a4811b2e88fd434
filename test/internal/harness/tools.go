package harness

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"golang.org/x/sys/unix"
)

// Main classes of Kafka's command-line tools, for [KafkaTool].
const (
	ConfigCommand             = "kafka.admin.ConfigCommand"
	ConsoleConsumer           = "org.apache.kafka.tools.consumer.ConsoleConsumer"
	ConsoleProducer           = "kafka.tools.ConsoleProducer"
	DumpLogSegments           = "kafka.tools.DumpLogSegments"
	ReassignPartitionsCommand = "org.apache.kafka.tools.reassign.ReassignPartitionsCommand"
	TopicCommand              = "org.apache.kafka.tools.TopicCommand"
)

// Require returns the path of a program, or fails the test saying which
// Debian package has it.
func Require(tb testing.TB, program, debianPackage string) string {
	tb.Helper()
	path, err := lookUp(program, debianPackage)
	Check(tb, err)
	return path
}

func lookUp(program, debianPackage string) (string, error) {
	path, err := exec.LookPath(program)
	if err != nil {
		return "", fmt.Errorf("this test needs %s: install it (on Debian: apt-get install %s)", program, debianPackage)
	}
	return path, nil
}

func repositoryRoot() (string, error) {
	goMod, err := exec.Command("go", "env", "GOMOD").Output()
	if err != nil {
		return "", fmt.Errorf("finding the repository: %w", err)
	}
	return filepath.Dir(strings.TrimSpace(string(goMod))), nil
}

// prepare calls build with the path of .tools/name, while no other test
// process does, and returns that path.
func prepare(name string, build func(root, path string) error) (string, error) {
	root, err := repositoryRoot()
	if err != nil {
		return "", err
	}
	path := filepath.Join(root, ".tools", name)
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return "", err
	}
	lock, err := lockFile(path+".lock", unix.LOCK_EX)
	if err != nil {
		return "", err
	}
	return path, errors.Join(build(root, path), lock.Close())
}

// lockFile holds an advisory lock until the file is closed or the process ends.
func lockFile(path string, how int) (*os.File, error) {
	f, err := os.OpenFile(path, os.O_CREATE|os.O_RDONLY, 0o644)
	if err != nil {
		return nil, err
	}
	if err := unix.Flock(int(f.Fd()), how); err != nil {
		return nil, errors.Join(err, f.Close())
	}
	return f, nil
}

func runIn(dir string, command ...string) error {
	cmd := exec.Command(command[0], command[1:]...)
	cmd.Dir = dir
	if output, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("%s: %w\n%s", cmd, err, output)
	}
	return nil
}

var millraceBinary = sync.OnceValues(func() (string, error) {
	if path := os.Getenv("MILLRACE_BINARY"); path != "" {
		return filepath.Abs(path)
	}
	return prepare("millrace", func(root, path string) error {
		return runIn(root, "go", "build", "-buildvcs=false", "-o", path, "./cmd/millrace")
	})
})

// MillraceBinary returns the path of the millrace binary, which is built once
// per test process unless $MILLRACE_BINARY names one.
func MillraceBinary(tb testing.TB) string {
	tb.Helper()
	path, err := millraceBinary()
	Check(tb, err)
	return path
}

// Command is a program that runs to its end. Set Stdin or Stdout on it as on
// any [exec.Cmd].
type Command struct {
	*exec.Cmd
	tb testing.TB
}

// NewCommand prepares a program, which is killed after [Patience].
func NewCommand(tb testing.TB, command ...string) *Command {
	tb.Helper()
	return NewCommandWithin(tb, Patience, command...)
}

// NewCommandWithin is [NewCommand] with a limit of its own.
func NewCommandWithin(tb testing.TB, limit time.Duration, command ...string) *Command {
	tb.Helper()
	ctx, cancel := context.WithTimeout(context.WithoutCancel(tb.Context()), limit)
	tb.Cleanup(cancel)
	return &Command{Cmd: exec.CommandContext(ctx, command[0], command[1:]...), tb: tb}
}

// WithJavaOptions returns a command line that has options both where Kafka's scripts and Millrace look for them,
// and where the JVM does.
func WithJavaOptions(options []string, command ...string) []string {
	if len(options) == 0 {
		return command
	}
	joined := strings.Join(options, " ")
	return append([]string{"env", "KAFKA_OPTS=" + joined, "JAVA_TOOL_OPTIONS=" + joined}, command...)
}

// KafkaTool prepares one of Kafka 3.9's tools, given by its main class.
func KafkaTool(tb testing.TB, class string, args ...string) *Command {
	tb.Helper()
	return Release3.Tool(tb, class, args...)
}

// Kcat prepares a run of kcat.
func Kcat(tb testing.TB, args ...string) *Command {
	tb.Helper()
	return NewCommand(tb, append([]string{Require(tb, "kcat", "kcat")}, args...)...)
}

// MillraceTool prepares a run of the millrace binary.
func MillraceTool(tb testing.TB, args ...string) *Command {
	tb.Helper()
	return NewCommand(tb, append([]string{MillraceBinary(tb)}, args...)...)
}

// Result is how a [Command] ended.
type Result struct {
	Stdout, Stderr string // Stdout is empty if the command's own was set
	ExitCode       int    // -1 if it was killed
}

// Try runs the command, whatever its exit status turns out to be.
func (c *Command) Try() Result {
	c.tb.Helper()
	var stdout, stderr bytes.Buffer
	if c.Stdout == nil {
		c.Stdout = &stdout
	}
	c.Stderr = &stderr
	exited, err := spawn(c.Cmd)
	Check(c.tb, err)
	<-exited
	return Result{Stdout: stdout.String(), Stderr: stderr.String(), ExitCode: c.ProcessState.ExitCode()}
}

// Must runs the command and returns its standard output. It fails the test
// unless the exit status is 0.
func (c *Command) Must() string {
	c.tb.Helper()
	result := c.Try()
	if result.ExitCode != 0 {
		c.tb.Fatalf("%s: %v\n%s\n%s", c.Cmd, c.ProcessState, tail(result.Stdout), tail(result.Stderr))
	}
	return result.Stdout
}
