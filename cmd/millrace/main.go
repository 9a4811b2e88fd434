// Millrace is a Kafka broker in one binary. Run "millrace help" for its commands.
package main

import (
	"context"
	"os"

	"github.com/spf13/cobra"

	"github.com/millrace-broker/millrace/cmd/millrace/internal/aclcmd"
	"github.com/millrace-broker/millrace/cmd/millrace/internal/benchcmd"
	"github.com/millrace-broker/millrace/cmd/millrace/internal/checkcmd"
	"github.com/millrace-broker/millrace/cmd/millrace/internal/cli"
	"github.com/millrace-broker/millrace/cmd/millrace/internal/clustercmd"
	"github.com/millrace-broker/millrace/cmd/millrace/internal/configcmd"
	"github.com/millrace-broker/millrace/cmd/millrace/internal/groupcmd"
	"github.com/millrace-broker/millrace/cmd/millrace/internal/healthcheck"
	"github.com/millrace-broker/millrace/cmd/millrace/internal/logcmd"
	"github.com/millrace-broker/millrace/cmd/millrace/internal/metadatacmd"
	"github.com/millrace-broker/millrace/cmd/millrace/internal/quorumcmd"
	"github.com/millrace-broker/millrace/cmd/millrace/internal/recordcmd"
	"github.com/millrace-broker/millrace/cmd/millrace/internal/serve"
	"github.com/millrace-broker/millrace/cmd/millrace/internal/topiccmd"
	"github.com/millrace-broker/millrace/cmd/millrace/internal/txncmd"
	"github.com/millrace-broker/millrace/cmd/millrace/internal/usercmd"
	"github.com/millrace-broker/millrace/internal/version"
)

func main() {
	os.Exit(cli.Run(context.Background(), newRoot(), os.Args[1:], os.Stdout, os.Stderr))
}

func newRoot() *cobra.Command {
	root := &cobra.Command{
		Use:   "millrace",
		Short: "A Kafka broker in one binary",
		Long: `Millrace is a Kafka broker in one binary.

Results go to standard output, logs and progress to standard error.
The exit status is 0 for success, 1 for a failure or for damage found, and 2 for wrong usage.`,
	}
	root.AddCommand(
		serve.Command(), checkcmd.New(), healthcheck.Command(), logcmd.New(), metadatacmd.New(),
		recordcmd.Produce(), recordcmd.Consume(), benchcmd.New(),
		aclcmd.New(), clustercmd.New(), configcmd.New(), groupcmd.New(), quorumcmd.New(), topiccmd.New(), txncmd.New(), usercmd.New(),
	)
	addVersion(root, version.Get())
	return root
}

// addVersion gives root the command "version", and the flag --version, which prints the same line.
func addVersion(root *cobra.Command, build version.Build) {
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
