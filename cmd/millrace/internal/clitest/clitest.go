// Package clitest runs commands in process, and compares what they print with the scripts in a package's testdata.
// Rewrite the expected output with -rewrite. Each script starts in an empty directory, and has these directives:
//
//	broker [NAME]   starts a broker with the settings that follow; commands get the last one's address as --brokers
//	run             runs the command lines that follow
//	eventually      does so until they print what is expected, or with -rewrite for a second
//	write FILE      saves the lines that follow
//
// In a command line, "..." is one word with Go's escapes, and <<< WORD at the end is standard input. $BROKER, or $NAME,
// stands for a broker's address in scripts and in their output, and $CLOSED for one that refuses connections.
package clitest

import (
	"net"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/cockroachdb/datadriven"
	"github.com/spf13/cobra"

	"github.com/millrace-broker/millrace/server"
)

// Suite is what a package's scripts can use.
type Suite struct {
	// Commands make the subcommands of millrace.
	Commands []func() *cobra.Command
	// Setup, if not nil, runs before each script.
	Setup func(*Script)
	// Directives are the package's own. What one returns is its output.
	Directives map[string]func(*Script, *datadriven.TestData) string
	// Scrub maps regular expressions to what replaces their matches in the output.
	Scrub map[string]string
}

// Script is one run of a file.
type Script struct {
	T *testing.T
	// Addr is where commands are sent that do not say.
	Addr string

	suite  Suite
	values map[string]string // by $NAME
}

// Run runs each file in testdata.
func (s Suite) Run(t *testing.T) {
	t.Helper()
	testdata, err := filepath.Abs("testdata")
	if err != nil {
		t.Fatal(err)
	}
	files, err := os.ReadDir(testdata)
	if err != nil {
		t.Fatal(err)
	}
	for _, file := range files {
		if file.IsDir() { // a fuzzer's corpus
			continue
		}
		t.Run(file.Name(), func(t *testing.T) {
			t.Chdir(t.TempDir())
			script := s.Start(t)
			datadriven.RunTest(t, filepath.Join(testdata, file.Name()), func(_ *testing.T, d *datadriven.TestData) string {
				return script.step(d)
			})
		})
	}
}

// Start returns a script that a test drives by itself.
func (s Suite) Start(t *testing.T) *Script {
	t.Helper()
	script := &Script{T: t, suite: s, values: make(map[string]string)}
	script.Addr = script.closedAddress()
	script.Define("CLOSED", script.Addr)
	if s.Setup != nil {
		s.Setup(script)
	}
	return script
}

// Check ends the test if err is not nil.
func (s *Script) Check(err error) {
	s.T.Helper()
	if err != nil {
		s.T.Fatal(err)
	}
}

// Define has $name stand for value, in scripts and in their output.
func (s *Script) Define(name, value string) { s.values["$"+name] = value }

// Expand replaces each $NAME that is defined.
func (s *Script) Expand(text string) string {
	return regexp.MustCompile(`\$[A-Z][A-Z0-9_]*`).ReplaceAllStringFunc(text, func(name string) string {
		if value, ok := s.values[name]; ok {
			return value
		}
		return name
	})
}

// StartBroker starts a broker that lasts as long as the test, and sends commands to it.
func (s *Script) StartBroker(name string, settings ...string) *server.Broker {
	s.T.Helper()
	common := []string{
		"listeners=PLAINTEXT://127.0.0.1:0", "log.dirs=" + s.T.TempDir(),
		"offsets.topic.num.partitions=1", "transaction.state.log.num.partitions=1", "group.initial.rebalance.delay.ms=0",
	}
	broker, err := server.Start(s.T.Context(), server.Options{Settings: append(common, settings...)})
	s.Check(err)
	s.T.Cleanup(func() { s.Check(broker.Close()) })
	s.Addr = broker.Addr()
	s.Define(name, s.Addr)
	return broker
}

// closedAddress returns the near end of a connection, on which nobody else can begin to listen.
func (s *Script) closedAddress() string {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	s.Check(err)
	s.T.Cleanup(func() { s.Check(listener.Close()) })
	conn, err := (&net.Dialer{LocalAddr: &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)}}).Dial("tcp", listener.Addr().String())
	s.Check(err)
	s.T.Cleanup(func() { s.Check(conn.Close()) })
	return conn.LocalAddr().String()
}

func (s *Script) step(d *datadriven.TestData) string {
	if own := s.suite.Directives[d.Cmd]; own != nil {
		return own(s, d)
	}
	switch d.Cmd {
	case "broker":
		name := "BROKER"
		if len(d.CmdArgs) > 0 {
			name = d.CmdArgs[0].Key
		}
		s.StartBroker(name, strings.FieldsFunc(s.Expand(d.Input), func(r rune) bool { return r == '\n' })...)
	case "write":
		s.Check(os.WriteFile(d.CmdArgs[0].Key, []byte(s.Expand(d.Input)+"\n"), 0o600))
	case "run":
		return s.Transcript(d.Input)
	case "eventually":
		patience := time.Minute
		if d.Rewrite {
			patience = time.Second
		}
		for deadline := time.Now().Add(patience); ; time.Sleep(20 * time.Millisecond) {
			if got := s.Transcript(d.Input); got == d.Expected || time.Now().After(deadline) {
				return got
			}
		}
	default:
		d.Fatalf(s.T, "unknown directive %q", d.Cmd)
	}
	return ""
}
