package clitest

import (
	"context"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"github.com/spf13/cobra"

	"github.com/millrace-broker/millrace/cmd/millrace/internal/cli"
)

// Execute runs one command, and returns its exit status.
func (s *Script) Execute(ctx context.Context, args []string, stdin io.Reader, stdout, stderr io.Writer) int {
	root := &cobra.Command{Use: "millrace"}
	for _, command := range s.suite.Commands {
		root.AddCommand(command())
	}
	root.SetIn(stdin)
	return cli.Run(ctx, root, s.addressed(root, args), stdout, stderr)
}

// addressed adds --brokers, so that no test goes to the default address. A file with "servers" in its name must give one.
func (s *Script) addressed(root *cobra.Command, args []string) []string {
	if len(args) > 0 && args[0] == cobra.ShellCompRequestCmd {
		return slices.Concat(args[:1], []string{"--brokers=" + s.Addr, "--timeout=1m"}, args[1:])
	}
	says := func(arg string) bool {
		return strings.HasPrefix(arg, "--brokers") || strings.HasPrefix(arg, "--bootstrap-server") || strings.Contains(arg, "servers")
	}
	cmd, _, err := root.Find(args)
	if err != nil || cmd.Flag("brokers") == nil || slices.ContainsFunc(args, says) {
		return args
	}
	if cmd.CommandPath() == "millrace log verify" && !slices.ContainsFunc(args, asksBrokers) { // it reads files, and dials nothing
		return args
	}
	return append(slices.Clone(args), "--brokers="+s.Addr)
}

func asksBrokers(arg string) bool {
	return strings.HasPrefix(arg, "--topic") || strings.HasPrefix(arg, "--command-config")
}

// Transcript runs command lines, and returns each with what it printed and any exit status but 0.
func (s *Script) Transcript(lines string) string {
	var transcript strings.Builder
	for line := range strings.Lines(lines) {
		args, stdin := s.split(line), ""
		if n := len(args); n > 2 && args[n-2] == "<<<" {
			args, stdin = args[:n-2], args[n-1]
		}
		var stdout, stderr strings.Builder
		status := s.Execute(s.T.Context(), args, strings.NewReader(stdin), &stdout, &stderr)
		if both := stdout.String() + stderr.String(); strings.ContainsFunc(both, isControl) {
			s.T.Errorf("%s printed a control character: %q", line, both)
		}
		for line := range strings.Lines(stderr.String()) {
			stdout.WriteString("stderr: " + line)
		}
		if status != cli.StatusOK {
			fmt.Fprintln(&stdout, "exit status", status)
		}
		fmt.Fprintf(&transcript, "$ %s\n%s", strings.TrimSpace(line), s.scrub(stdout.String()))
	}
	return transcript.String()
}

func isControl(r rune) bool { return r != '\n' && r != '\t' && !unicode.IsGraphic(r) }

func (s *Script) split(line string) []string {
	words := regexp.MustCompile(`"(?:[^"\\]|\\.)*"|\S+`).FindAllString(s.Expand(line), -1)
	for i, word := range words {
		if word[0] == '"' {
			var err error
			words[i], err = strconv.Unquote(word)
			s.Check(err)
		}
	}
	return words
}

func (s *Script) scrub(output string) string {
	for name, value := range s.values {
		output = regexp.MustCompile(regexp.QuoteMeta(value)+`\b`).ReplaceAllLiteralString(output, name)
	}
	for pattern, replacement := range s.suite.Scrub {
		output = regexp.MustCompile(pattern).ReplaceAllString(output, replacement)
	}
	return output
}
