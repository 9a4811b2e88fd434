//go:build integration

package newuser

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/millrace-broker/millrace/test/internal/harness"
)

var (
	runsBroker = regexp.MustCompile(`millrace serve\b`)
	// Such a command changes nothing, and its reader would try again if the broker were a moment behind.
	onlyLooks = regexp.MustCompile(`^(curl |millrace (healthcheck|cluster health|\w+ (describe|list|status))\b)`)
)

// A terminal does what a page says, on a network of its own, where the default ports are free and nothing else is reachable.
type terminal struct {
	t       *testing.T
	dir     string
	wrapper []string
	broker  *harness.Process // in the reader's other terminal
}

// newTerminal opens one in dir, with bin first on the PATH.
func newTerminal(t *testing.T, dir, bin string, environ []string) *terminal {
	t.Helper()
	path := "PATH=" + bin + ":" + os.Getenv("PATH")
	return &terminal{t: t, dir: dir, wrapper: slices.Concat(harness.PrivateNetwork(t), []string{"env", "-i", "-C", dir, path}, environ)}
}

// follow takes the steps, and stops the broker if they have left one running.
func (term *terminal) follow(steps []step) {
	term.t.Helper()
	for _, s := range steps {
		// The pages say to put in one's own platform.
		s.command = strings.ReplaceAll(s.command, "linux-amd64", "linux-"+runtime.GOARCH)
		switch {
		case s.stop:
			term.stopBroker()
		case s.file != "":
			harness.Check(term.t, os.WriteFile(filepath.Join(term.dir, s.file), []byte(s.text), 0o644))
		case runsBroker.MatchString(s.command):
			term.startBroker(s.command)
		case strings.HasPrefix(s.command, "make test"):
			// Only asked what it would do: make test-all has run it in earnest before it gets here.
			harness.Check(term.t, term.try(step{command: "MAKEFLAGS=n " + s.command, output: new("...go test ...\n")}))
		case onlyLooks.MatchString(s.command):
			harness.Eventually(term.t, "the output that the page shows", func() error { return term.try(s) })
		default:
			harness.Check(term.t, term.try(s))
		}
	}
	if term.broker != nil {
		term.stopBroker()
	}
}

// buildPatience is for commands that may have to compile everything, on a busy machine.
const buildPatience = 15 * time.Minute

func (term *terminal) try(s step) error {
	term.t.Helper()
	patience := harness.Patience
	if strings.HasPrefix(s.command, "go ") || strings.HasPrefix(s.command, "make ") {
		patience = buildPatience
	}
	began := time.Now()
	words := slices.Concat(term.wrapper, []string{"bash", "-o", "pipefail", "-c", "exec 2>&1; " + s.command})
	result := harness.NewCommandWithin(term.t, patience, words...).Try()
	term.t.Logf("%.1f s: %s", time.Since(began).Seconds(), s.command)
	switch {
	case result.ExitCode != 0:
		return fmt.Errorf("$ %s\nexit status %d:\n%s%s", s.command, result.ExitCode, result.Stdout, result.Stderr)
	case !s.shows(result.Stdout):
		return fmt.Errorf("$ %s\nprinted:\n%sbut the page shows:\n%s", s.command, result.Stdout, *s.output)
	}
	return nil
}

func (term *terminal) startBroker(command string) {
	term.t.Helper()
	// A process group of its own, as in a terminal: go run has a child, which Ctrl-C must reach.
	broker := harness.StartProcess(term.t, slices.Concat(term.wrapper, []string{"setsid", "bash", "-c", "exec " + command})...)
	term.t.Cleanup(func() {
		if broker.Running() {
			_ = syscall.Kill(-broker.PID(), syscall.SIGKILL) // it may have ended meanwhile
		}
	})
	broker.AwaitLog("broker started")
	term.broker = broker
}

func (term *terminal) stopBroker() {
	term.t.Helper()
	harness.Check(term.t, syscall.Kill(-term.broker.PID(), syscall.SIGINT))
	harness.Eventually(term.t, "every broker to stop", func() error {
		if log := term.broker.Log(); strings.Count(log, "broker stopped") < strings.Count(log, "broker started") {
			return errors.New("one has not")
		}
		return nil
	})
	term.broker.Wait() // whose status tells nothing: that of go run is 1 after any interrupt
	term.broker = nil
}
