// Package cli holds what all commands share: exit statuses, the wording of errors, tables, --json and common flags.
//
// A command is a [cobra.Command] with a RunE. It writes to the command's own streams and returns its error, so that a
// test can run it in process through [Run].
package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"strings"
	"syscall"

	"github.com/spf13/cobra"
)

// Exit statuses.
const (
	StatusOK     = 0
	StatusFailed = 1 // also for damage found
	StatusUsage  = 2
)

// Usagef returns an error that says the command line is wrong, as opposed to the work having failed.
func Usagef(format string, args ...any) error { return usageError{fmt.Errorf(format, args...)} }

type usageError struct{ error }

// Run executes root, prints any error to stderr and returns the exit status. A root can be run once.
func Run(ctx context.Context, root *cobra.Command, args []string, stdout, stderr io.Writer) int {
	root.SetArgs(append([]string{}, args...)) // given nil, cobra would read os.Args
	root.SetOut(stdout)
	root.SetErr(stderr)
	root.SilenceErrors, root.SilenceUsage = true, true

	// Cobra's own errors have no type, but all come before a command starts.
	started := false
	root.InitDefaultCompletionCmd(args...)
	prepare(root, &started)

	cmd, err := root.ExecuteContextC(ctx)
	if err == nil {
		return StatusOK
	}
	stderr = cmd.ErrOrStderr() // the command may have put a queue before it
	fmt.Fprintf(stderr, "%s: %s\n", root.Name(), Escape(strings.ReplaceAll(strings.TrimSpace(err.Error()), "\n", "; ")))
	if _, usage := errors.AsType[usageError](err); started && !usage {
		return StatusFailed
	}
	fmt.Fprintf(stderr, "Run '%s --help' for usage.\n", cmd.CommandPath())
	return StatusUsage
}

func prepare(cmd *cobra.Command, started *bool) {
	if !cmd.Runnable() {
		cmd.Args, cmd.RunE = cobra.ArbitraryArgs, runGroup
	}
	if check := cmd.Args; check != nil {
		cmd.Args = func(cmd *cobra.Command, args []string) error {
			err := check(cmd, args)
			if err != nil && strings.Contains(err.Error(), " arg(s)") { // cobra only counts them
				return Usagef("got %s; the form is: %s", Count(len(args), "argument", "arguments"), cmd.UseLine())
			}
			return err
		}
	}
	if run := cmd.RunE; run != nil {
		cmd.RunE = func(cmd *cobra.Command, args []string) error {
			*started = true
			return run(cmd, args)
		}
	}
	for _, sub := range cmd.Commands() {
		prepare(sub, started)
	}
}

// runGroup runs a command that only holds others. Cobra alone would answer a misspelled one with help and status 0.
func runGroup(cmd *cobra.Command, args []string) error {
	if len(args) == 0 {
		return cmd.Help()
	}
	cmd.SuggestionsMinimumDistance = 2
	if near := cmd.SuggestionsFor(args[0]); len(near) > 0 {
		return Usagef("unknown command %q; did you mean %s?", args[0], strings.Join(near, " or "))
	}
	return Usagef("unknown command %q", args[0])
}

// Notef writes a line for people to standard error, where it does not mix with results.
func Notef(cmd *cobra.Command, format string, args ...any) {
	fmt.Fprintln(cmd.ErrOrStderr(), Escape(fmt.Sprintf(format, args...)))
}

// Interruptible returns a context that Ctrl-C, SIGTERM or SIGHUP ends. A second Ctrl-C or SIGTERM ends the process, in
// case stopping hangs. A second SIGHUP does not, as a terminal that closes may cause two.
// The function gives the signals their usual effect back.
func Interruptible(ctx context.Context) (context.Context, context.CancelFunc) {
	ctx, restore := signal.NotifyContext(ctx, os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, restore)
	if signal.Ignored(syscall.SIGHUP) { // as under nohup
		return ctx, restore
	}
	ctx, restoreHangUp := signal.NotifyContext(ctx, syscall.SIGHUP)
	return ctx, func() {
		restoreHangUp()
		restore()
	}
}
