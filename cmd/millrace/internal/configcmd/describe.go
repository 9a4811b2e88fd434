package configcmd

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strconv"

	"github.com/spf13/cobra"

	"github.com/millrace-broker/millrace/cmd/millrace/internal/cli"
	"github.com/millrace-broker/millrace/cmd/millrace/internal/client"
	"github.com/millrace-broker/millrace/cmd/millrace/internal/settings"
)

func newDescribe(flags *client.Flags) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "describe [KEY...]",
		Short: "Show settings with their sources, or quotas",
		Long: `Show the settings that are not at their defaults, or the given keys, or quotas.

SOURCE is where the value that applies was set: topic or group, broker, all-brokers, file (with the environment and
--override) or default. Each of these wins over those after it.`,
		Example: `  millrace config describe --topic orders
  millrace config describe --broker 1 --all
  millrace config describe --broker 1 num.io.threads
  millrace config describe --quotas`,
	}
	out := cli.NewOutput(cmd)
	t := newTarget(cmd, flags)
	all := cmd.Flags().Bool("all", false, "show the settings that are at their defaults too")
	cmd.Flags().BoolVar(&t.allQuotas, "quotas", false, "every quota")
	cmd.Args = func(*cobra.Command, []string) error { return t.check() }
	cmd.RunE = flags.Run(func(ctx context.Context, c *client.Client, keys []string) error {
		if t.isQuota() {
			return describeQuotas(ctx, c, t, keys, out)
		}
		found, err := t.describe(ctx, c)
		if err != nil {
			return err
		}
		for _, key := range keys {
			if !slices.ContainsFunc(found, func(s settings.Setting) bool { return s.Key == key }) {
				return fmt.Errorf("there is no setting %q for %s", key, t)
			}
		}
		found = slices.DeleteFunc(found, func(s settings.Setting) bool {
			if len(keys) > 0 {
				return !slices.Contains(keys, s.Key)
			}
			return s.Source == settings.FromDefault && !*all
		})
		if len(found) == 0 {
			cli.Notef(cmd, "Nothing is set for %s.", t)
		}
		return cli.PrintTable(out, found, []string{"KEY", "SOURCE", "VALUE"}, func(s settings.Setting) []any {
			if s.Secret {
				return []any{s.Key, s.Source, "(hidden)"}
			}
			return []any{s.Key, s.Source, *cmp.Or(s.Value, new(""))}
		})
	})
	return cmd
}

func describeQuotas(ctx context.Context, c *client.Client, t *target, keys []string, out *cli.Output) error {
	quotas, err := listQuotas(ctx, c, t.entity)
	if err != nil {
		return err
	}
	quotas = slices.DeleteFunc(quotas, func(q quota) bool { return len(keys) > 0 && !slices.Contains(keys, q.Key) })
	if len(quotas) == 0 {
		cli.Notef(t.cmd, "No such quota is set.")
	}
	return cli.PrintTable(out, quotas, []string{"USER", "CLIENT", "IP", "KEY", "VALUE"}, func(q quota) []any {
		return []any{q.User, q.Client, q.IP, q.Key, strconv.FormatFloat(q.Value, 'f', -1, 64)}
	})
}
