package configcmd

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/millrace-broker/millrace/cmd/millrace/internal/cli"
	"github.com/millrace-broker/millrace/cmd/millrace/internal/client"
	"github.com/millrace-broker/millrace/cmd/millrace/internal/settings"
	"github.com/millrace-broker/millrace/internal/config"
)

func newSet(flags *client.Flags) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "set KEY=VALUE...",
		Short: "Set settings or quotas",
		Long: `Set settings or quotas, all or none. Other keys stay as they are.

Arguments can be seen by other users of the machine, so give a secret with --from-file.`,
		Example: `  millrace config set --topic orders retention.ms=86400000 cleanup.policy=compact,delete
  millrace config set --group jobs share.auto.offset.reset=earliest
  millrace config set --all-brokers min.insync.replicas=2
  millrace config set --broker 1 --from-file listener.name.ssl.ssl.keystore.password=secret.txt
  millrace config set --user alice --default-client producer_byte_rate=5000000`,
	}
	files := cmd.Flags().StringArray("from-file", nil, "take a value from a file, as `key=path`; may be repeated")
	return withEdits(cmd, flags, "Set", func(args []string) (edits []settings.Edit, err error) {
		for i, arg := range slices.Concat(args, *files) {
			key, value, ok := strings.Cut(arg, "=")
			key = strings.TrimSpace(key)
			if !ok || key == "" { // it may be a secret, so it is not quoted
				return nil, cli.Usagef("setting number %d is not KEY=VALUE", i+1)
			}
			if i >= len(args) {
				if value, err = cli.ReadSecretFile(value); err != nil {
					return nil, fmt.Errorf("--from-file %s: %w", key, err)
				}
			}
			edits = append(edits, settings.Edit{Op: kmsg.IncrementalAlterConfigOpSet, Key: key, Value: value})
		}
		return edits, nil
	})
}

func newUnset(flags *client.Flags) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "unset KEY...",
		Short: "Remove settings or quotas, so that the next source applies",
		Example: `  millrace config unset --topic orders retention.ms
  millrace config unset --ip 192.0.2.1 connection_creation_rate`,
	}
	return withEdits(cmd, flags, "Unset", func(keys []string) (edits []settings.Edit, err error) {
		for _, key := range keys {
			if name, _, hasValue := strings.Cut(key, "="); hasValue {
				return nil, cli.Usagef("give %s without a value", name)
			}
			edits = append(edits, settings.Edit{Op: kmsg.IncrementalAlterConfigOpDelete, Key: key})
		}
		return edits, nil
	})
}

// withEdits makes cmd apply to its target the edits that parse finds in its arguments.
func withEdits(cmd *cobra.Command, flags *client.Flags, verb string, parse func(args []string) ([]settings.Edit, error)) *cobra.Command {
	out := cli.NewOutput(cmd)
	t := newTarget(cmd, flags)
	cmd.Args = func(*cobra.Command, []string) error { return t.check() }
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		edits, err := parse(args)
		if err != nil {
			return err
		}
		keys, err := keysOf(edits)
		if err != nil {
			return err
		}
		return flags.Run(func(ctx context.Context, c *client.Client, _ []string) error {
			if err := t.apply(ctx, c, edits); err != nil {
				return err
			}
			return out.Printf(map[string][]string{strings.ToLower(verb): keys},
				"%s %s for %s.\n", verb, strings.Join(keys, ", "), cli.Escape(t.String()))
		})(cmd, args)
	}
	return cmd
}

func keysOf(edits []settings.Edit) (keys []string, err error) {
	for _, e := range edits {
		if slices.Contains(keys, e.Key) {
			return nil, cli.Usagef("%s is given twice", e.Key)
		}
		keys = append(keys, e.Key)
	}
	if len(keys) == 0 {
		return nil, cli.Usagef("no key is given")
	}
	return keys, nil
}

func (t *target) apply(ctx context.Context, c *client.Client, edits []settings.Edit) error {
	if t.isQuota() {
		changes, err := quotaChanges(t.entity, edits)
		if err != nil {
			return err
		}
		return alterQuotas(ctx, c, t.entity, changes)
	}
	if err := t.checkAnswerable(ctx, c); err != nil {
		return err
	}
	for _, e := range edits {
		// A broker stores a key that it does not know, as it may be a plug-in's.
		if warning := config.UnknownBrokerKey(e.Key); warning != "" && t.given("broker", "all-brokers") {
			cli.Notef(t.cmd, "warning: %s", warning)
		}
	}
	return settings.Change(ctx, c, t.resource(), edits)
}
