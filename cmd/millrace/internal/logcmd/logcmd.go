// Package logcmd is `millrace log`: the flags and the printing for package repair.
package logcmd

import (
	"bufio"
	"cmp"

	"github.com/spf13/cobra"

	"github.com/millrace-broker/millrace/cmd/millrace/internal/cli"
)

// New returns the command with its subcommands.
func New() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "log",
		Short: "Examine and repair log files",
		Long: `Examine and repair log files, written by Millrace or by Apache Kafka.

PATH is a log directory (an entry of log.dirs), one partition's directory in it, or one file.`,
	}
	cmd.AddCommand(listCommand(), dumpCommand(), verifyCommand(), repairCommand(), trimCommand(), applyCommand())
	return cmd
}

// onPath makes cmd take one path and --json, and buffers its output.
func onPath(cmd *cobra.Command, run func(path string, out *cli.Output) error) *cobra.Command {
	out := cli.NewOutput(cmd)
	cmd.Args = cobra.ExactArgs(1)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		return buffered(cmd, func() error { return run(args[0], out) })
	}
	return cmd
}

// buffered runs a command with its output buffered, and control characters escaped.
func buffered(cmd *cobra.Command, run func() error) error {
	w := bufio.NewWriterSize(cmd.OutOrStdout(), 64<<10)
	cmd.SetOut(cli.Escaping(w))
	err := run()
	return cmp.Or(w.Flush(), err)
}
