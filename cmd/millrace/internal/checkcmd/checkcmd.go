// Package checkcmd is "millrace check", which says whether a broker would start. It takes no lock, makes no directory
// and writes no znode. It applies the same rules as start-up, but goes on after one that fails.
package checkcmd

import (
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/millrace-broker/millrace/cmd/millrace/internal/cli"
)

// New returns "millrace check".
func New() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "check [server.properties]",
		Short: "Say whether a broker would start, and change nothing",
		Long: `Say whether a broker would start with these settings and log directories, and which settings
it would ignore or refuse. The settings come from where "millrace serve" takes them.

Nothing is locked, created or written, so this is safe beside a running Kafka. Run it as the
broker's user, and with the broker's environment. The records are not read: "millrace log verify" does that.

The exit status is 1 if anything is refused, or is broken so that a part of the broker would not work.`,
		Example: `  millrace check /etc/kafka/server.properties
  millrace check server.properties --offline --override log.dirs=/mnt/copy
  millrace check server.properties --json`,
	}
	var options checkOptions
	sources, out := cli.AddBrokerSettings(cmd), cli.NewOutput(cmd)
	cmd.Flags().BoolVar(&options.offline, "offline", false, "ask neither ZooKeeper nor DNS")
	cmd.Flags().DurationVar(&options.timeout, "timeout", 5*time.Second, "how long to wait for ZooKeeper, and for DNS")
	cmd.RunE = func(*cobra.Command, []string) error {
		if options.timeout <= 0 {
			return cli.Usagef("--timeout %v: use a time above zero, such as 10s", options.timeout)
		}
		return report(out, runChecks(cmd.Context(), *sources, options))
	}
	return cmd
}

func report(out *cli.Output, findings []finding) error {
	counts := make(map[severity]int)
	for _, f := range findings {
		counts[f.Level]++
		err := out.Printf(f, "%-8s %-10s %s\n", f.Level, f.Subject, cli.Escape(f.Message))
		if err != nil {
			return err
		}
	}
	problems := cli.Count(counts[levelRefused]+counts[levelBroken], "problem", "problems")
	switch {
	case counts[levelRefused] > 0:
		return fmt.Errorf("the broker would not start: %s", problems)
	case counts[levelBroken] > 0:
		return fmt.Errorf("the broker would start, but not all of it would work: %s", problems)
	case out.JSON():
		return nil
	}
	verdict := "The broker would start."
	if counts[levelSkipped] > 0 {
		verdict = "The broker would start, as far as was checked."
	}
	return out.Printf(nil, "%s\n", verdict)
}
