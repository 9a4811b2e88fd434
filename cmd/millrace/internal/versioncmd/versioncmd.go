// Package versioncmd is the command that says which build this is.
package versioncmd

import (
	"github.com/spf13/cobra"

	"github.com/millrace-broker/millrace/cmd/millrace/internal/cli"
	"github.com/millrace-broker/millrace/internal/version"
)

// AddTo gives root the command "version", and the flag --version, which prints the same line.
func AddTo(root *cobra.Command, build version.Build) {
	cmd := &cobra.Command{
		Use:     "version",
		Short:   "Print the version",
		Example: "  millrace version\n  millrace version --json",
		Args:    cobra.NoArgs,
	}
	out := cli.NewOutput(cmd)
	cmd.RunE = func(*cobra.Command, []string) error {
		return out.Printf(build, "%s version %v\n", root.Name(), build)
	}
	root.AddCommand(cmd)
	root.Version = build.String()
}
