package harness

import (
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"
)

// spawn starts cmd and returns a channel that is closed once it has been reaped.
func spawn(cmd *exec.Cmd) (exited <-chan struct{}, err error) {
	if cmd.Env == nil {
		// Settings in the developer's environment must not reach the brokers.
		cmd.Env = slices.DeleteFunc(os.Environ(), func(v string) bool { return strings.HasPrefix(v, "KAFKA_") })
	}
	dieWithParent(cmd)
	started, done := make(chan error), make(chan struct{})
	go func() {
		// The parent that the child dies with is a thread, so keep hold of it.
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		defer close(done)
		err := cmd.Start()
		started <- err
		if err == nil {
			_ = cmd.Wait() // callers read cmd.ProcessState
		}
	}()
	return done, <-started
}

// Process is a server that can be stopped and started again. All its lives
// write to one log.
type Process struct {
	tb      testing.TB
	name    string
	logPath string
	cmd     *exec.Cmd
	exited  <-chan struct{} // nil before the first life
}

func newProcess(tb testing.TB, name, dir string) *Process {
	tb.Helper()
	p := &Process{tb: tb, name: name, logPath: filepath.Join(dir, "output.log")}
	writeFile(tb, p.logPath, "")
	tb.Cleanup(func() {
		p.Kill()
		if tb.Failed() {
			p.showLog()
		}
	})
	return p
}

// StartProcess runs a program in the background until the test ends.
func StartProcess(tb testing.TB, command ...string) *Process {
	tb.Helper()
	p := newProcess(tb, filepath.Base(command[0]), tb.TempDir())
	p.launch(command)
	return p
}

// showLog prints the end of the log, and saves all of it where it outlives the test.
func (p *Process) showLog() {
	log := p.Log()
	saved, err := os.CreateTemp("", "millrace-test-*.log")
	Check(p.tb, err)
	Check(p.tb, saved.Close())
	writeFile(p.tb, saved.Name(), log)
	p.tb.Logf("log of %s (all of it is in %s):\n%s", p.name, saved.Name(), tail(log))
}

func tail(text string) string {
	const keptLines, keptBytes = 40, 16 << 10
	lines := strings.SplitAfter(text[max(0, len(text)-keptBytes):], "\n")
	return strings.Join(lines[max(0, len(lines)-keptLines):], "")
}

func (p *Process) launch(command []string) {
	p.tb.Helper()
	if p.Running() {
		p.tb.Fatalf("%s is running already", p.name)
	}
	log, err := os.OpenFile(p.logPath, os.O_WRONLY|os.O_APPEND, 0)
	Check(p.tb, err)
	p.cmd = exec.Command(command[0], command[1:]...)
	p.cmd.Dir, p.cmd.Stdout, p.cmd.Stderr = filepath.Dir(p.logPath), log, log
	p.exited, err = spawn(p.cmd)
	Check(p.tb, log.Close())
	Check(p.tb, err)
}

// await polls ready, and gives up at once if the process exits.
func (p *Process) await(what string, ready func() error) {
	p.tb.Helper()
	Eventually(p.tb, p.name+" "+what, func() error {
		running := p.Running()
		err := ready()
		if err != nil && !running {
			p.tb.Fatalf("%s ended (%v) while the test waited for it %s", p.name, p.cmd.ProcessState, what)
		}
		return err
	})
}

// AwaitLog waits until the log, of this life or an earlier one, contains text.
func (p *Process) AwaitLog(text string) {
	p.tb.Helper()
	p.await("to log "+text, func() error {
		if !strings.Contains(p.Log(), text) {
			return errors.New("it has not")
		}
		return nil
	})
}

// Running reports whether the process is alive, paused or not.
func (p *Process) Running() bool {
	select {
	case <-p.exited:
		return false
	default:
		return p.exited != nil
	}
}

// PID returns the id of the current or last process.
func (p *Process) PID() int { return p.cmd.Process.Pid }

// Log returns everything written to standard output and error so far.
func (p *Process) Log() string {
	p.tb.Helper()
	log, err := os.ReadFile(p.logPath)
	Check(p.tb, err)
	return string(log)
}

// Signal sends a signal and does not wait for its effect.
func (p *Process) Signal(signal syscall.Signal) {
	p.tb.Helper()
	if err := p.cmd.Process.Signal(signal); err != nil {
		p.tb.Fatalf("signalling %s: %v", p.name, err)
	}
}

// Pause freezes the process, as a long garbage collection would.
func (p *Process) Pause() { p.Signal(syscall.SIGSTOP) }

// Resume lets a paused process go on.
func (p *Process) Resume() { p.Signal(syscall.SIGCONT) }

// Wait returns the exit status once the process has ended, -1 if by a signal.
func (p *Process) Wait() int {
	p.tb.Helper()
	select {
	case <-p.exited:
	case <-time.After(Patience):
		_ = p.cmd.Process.Signal(syscall.SIGQUIT) // Go and Java both log their stacks
		time.Sleep(time.Second)
		p.tb.Fatalf("%s did not end", p.name)
	}
	return p.cmd.ProcessState.ExitCode()
}

// Stop sends SIGTERM and returns the exit status.
func (p *Process) Stop() int {
	p.tb.Helper()
	p.Signal(syscall.SIGTERM)
	return p.Wait()
}

// Kill is kill -9. It does nothing to a process that is not running.
func (p *Process) Kill() {
	if p.Running() {
		_ = p.cmd.Process.Kill() // it may have ended meanwhile
		<-p.exited
	}
}
