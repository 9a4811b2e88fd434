package cli_test

import (
	"errors"
	"fmt"
	"io"
	"strings"
	"testing"

	"github.com/spf13/cobra"

	"github.com/millrace-broker/millrace/cmd/millrace/internal/cli"
)

func newTool() *cobra.Command {
	show := &cobra.Command{Use: "show NAME", Args: cobra.ExactArgs(1)}
	out := cli.NewOutput(show)
	show.RunE = func(_ *cobra.Command, args []string) error {
		switch name := args[0]; name {
		case "broken":
			return errors.Join(errors.New("first"), errors.New("second"))
		case "odd":
			return fmt.Errorf("show: %w", cli.Usagef("%s is no name", name))
		default:
			return out.Print(map[string]string{"name": name}, func(w io.Writer) error {
				_, err := fmt.Fprintln(w, name)
				return err
			})
		}
	}
	group := &cobra.Command{Use: "log"}
	group.AddCommand(show)
	root := &cobra.Command{Use: "tool"}
	root.AddCommand(group)
	return root
}

func TestRun(t *testing.T) {
	const showHint = "Run 'tool log show --help' for usage.\n"
	for _, tc := range []struct {
		args           string
		status         int
		stdout, stderr string
	}{
		{"log show a", cli.StatusOK, "a\n", ""},
		{"log show <a> --json", cli.StatusOK, `{"name":"<a>"}` + "\n", ""},
		{"log show broken", cli.StatusFailed, "", "tool: first; second\n"},
		{"log show odd", cli.StatusUsage, "", "tool: show: odd is no name\n" + showHint},
		{"log show", cli.StatusUsage, "", "tool: got 0 arguments; the form is: tool log show NAME [flags]\n" + showHint},
		{"log show a --jsn", cli.StatusUsage, "", "tool: unknown flag: --jsn\n" + showHint},
		{"log shw", cli.StatusUsage, "", "tool: unknown command \"shw\"; did you mean show?\nRun 'tool log --help' for usage.\n"},
		{"nonsense", cli.StatusUsage, "", "tool: unknown command \"nonsense\"\nRun 'tool --help' for usage.\n"},
	} {
		t.Run(tc.args, func(t *testing.T) {
			var stdout, stderr strings.Builder
			status := cli.Run(t.Context(), newTool(), strings.Fields(tc.args), &stdout, &stderr)
			if status != tc.status || stdout.String() != tc.stdout || stderr.String() != tc.stderr {
				t.Errorf("got %d, %q, %q\nwant %d, %q, %q", status, &stdout, &stderr, tc.status, tc.stdout, tc.stderr)
			}
		})
	}
}

func TestNoArgumentsPrintHelp(t *testing.T) {
	var stdout strings.Builder
	if status := cli.Run(t.Context(), newTool(), nil, &stdout, io.Discard); status != cli.StatusOK || !strings.Contains(stdout.String(), "Usage:") {
		t.Errorf("got status %d and %q", status, &stdout)
	}
}
