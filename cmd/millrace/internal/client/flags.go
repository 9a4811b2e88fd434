package client

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"net"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/millrace-broker/millrace/cmd/millrace/internal/cli"
	"github.com/millrace-broker/millrace/internal/config"
	"github.com/millrace-broker/millrace/internal/security"
)

// Flags say where the cluster is and how to log in.
type Flags struct {
	brokers []string
	file    string
	timeout time.Duration
}

// AddFlags gives cmd and its subcommands --brokers, --command-config and --timeout. It also lets two flags go by
// their names in Kafka's tools.
func AddFlags(cmd *cobra.Command) *Flags {
	f := new(Flags)
	flags := cmd.PersistentFlags()
	flags.StringSliceVar(&f.brokers, "brokers", nil, "`host:port` of one broker or several (default "+config.LocalAddress+")")
	flags.StringVar(&f.file, "command-config", "", "a Kafka client.properties `file`, for TLS and SASL")
	flags.DurationVar(&f.timeout, "timeout", 30*time.Second, "how long to wait for the cluster")
	cmd.SetGlobalNormalizationFunc(func(_ *pflag.FlagSet, name string) pflag.NormalizedName {
		kafkas := map[string]string{"bootstrap-server": "brokers", "replication-factor": "replicas"}
		return pflag.NormalizedName(cmp.Or(kafkas[name], name))
	})
	return f
}

// Run returns a RunE that connects, gives work until --timeout, and explains its error.
func (f *Flags) Run(work func(ctx context.Context, c *Client, args []string) error) func(*cobra.Command, []string) error {
	return func(cmd *cobra.Command, args []string) error {
		c, err := f.Connect(cmd)
		if err != nil {
			return err
		}
		defer c.Close()
		ctx, cancel := c.WithTimeout(cmd.Context())
		defer cancel()
		return c.Explain(work(ctx, c, args))
	}
}

// Route reads the flags and the file, without connecting.
func (f *Flags) Route(cmd *cobra.Command) (*Route, error) {
	if f.timeout < time.Second {
		return nil, cli.Usagef("--timeout must be 1s or more")
	}
	seeds, err := parseAddresses(strings.Join(f.brokers, ","))
	if err != nil {
		return nil, cli.Usagef("--brokers: %w", err)
	}
	if len(seeds) == 0 && cmd.Flags().Changed("brokers") { // an unset shell variable must not mean another cluster
		return nil, cli.Usagef("--brokers is empty")
	}
	r := &Route{Seeds: seeds, Timeout: f.timeout, clientID: "millrace"}
	if cmd.Flags().Changed("command-config") {
		if err := r.readFile(cmd, f.file); err != nil {
			return nil, err
		}
	}
	if len(r.Seeds) == 0 {
		r.Seeds = []string{config.LocalAddress}
	}
	return r, nil
}

func (r *Route) readFile(cmd *cobra.Command, path string) error {
	settings, warnings, err := config.LoadClient(path, os.Environ(), security.MechanismNames())
	for _, warning := range warnings {
		cli.Notef(cmd, "warning: %s", warning)
	}
	if err != nil {
		return err
	}
	for _, key := range settings.Others {
		if flag := cmd.Flags().Lookup(flagFor(key)); flag != nil && !flag.Changed && cmd.Parent() == cmd.Root() {
			cli.Notef(cmd, "warning: %s: %s is ignored; use --%s", path, key, flag.Name)
		}
	}
	if len(r.Seeds) == 0 {
		if r.Seeds, err = parseAddresses(settings.Servers); err != nil {
			return fmt.Errorf("%s: bootstrap.servers: %w", path, err)
		}
	}
	r.clientID = cmp.Or(settings.ID, r.clientID)
	if r.security, err = security.NewClient(settings); err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	return nil
}

// flagFor names the flag of produce or consume that does what a key does for Java's clients. Such keys are ignored:
// the file is often an application's, and reading a topic must not join that application's group.
func flagFor(key string) string {
	return map[string]string{
		"group.id": "group", "isolation.level": "read-committed", "auto.offset.reset": "from", "acks": "acks", "compression.type": "codec",
	}[key]
}

// parseAddresses reads a list of host:port. As in Kafka, an entry may begin with a listener's name.
func parseAddresses(list string) ([]string, error) {
	var addresses []string
	for entry := range strings.FieldsFuncSeq(list, func(r rune) bool { return r == ',' || unicode.IsSpace(r) }) {
		address := entry
		if _, rest, named := strings.Cut(entry, "://"); named {
			address = rest
		}
		host, portText, err := net.SplitHostPort(address)
		port, _ := strconv.ParseUint(portText, 10, 64)
		odd := func(r rune) bool {
			return !unicode.IsLetter(r) && !unicode.IsDigit(r) && !strings.ContainsRune("-._:%", r)
		}
		if err != nil || port < 1 || port > 65535 || strings.ContainsFunc(host, odd) {
			return nil, fmt.Errorf("%.100q is not host:port", entry)
		}
		addresses = append(addresses, net.JoinHostPort(cmp.Or(host, "localhost"), portText))
	}
	return addresses, nil
}

// completionTimeout is how long a shell may seem to hang, unless --timeout is given.
const completionTimeout = 2 * time.Second

// Complete returns a shell completion that offers names from the cluster. If there is no answer it offers none.
func (f *Flags) Complete(list func(context.Context, *Client) ([]string, error)) cobra.CompletionFunc {
	return func(cmd *cobra.Command, args []string, prefix string) ([]string, cobra.ShellCompDirective) {
		cmd.SetErr(io.Discard)
		if !cmd.Flags().Changed("timeout") {
			f.timeout = completionTimeout
		}
		var names []string
		_ = f.Run(func(ctx context.Context, c *Client, _ []string) (err error) { // a shell has nowhere to show it
			names, err = list(ctx, c)
			return err
		})(cmd, args)
		return slices.DeleteFunc(names, func(name string) bool {
			return !strings.HasPrefix(name, prefix) || slices.Contains(args, name) || !isOneWord(name)
		}), cobra.ShellCompDirectiveNoFileComp
	}
}

// isOneWord reports whether a name is safe to offer. Any client may choose names, and shells expand completions.
func isOneWord(name string) bool {
	return name == cli.Escape(name) && !strings.ContainsAny(name, " \"'`$\\;&|<>(){}[]*?!~#")
}

// TopicNames lists topics, for [Flags.Complete].
func TopicNames(ctx context.Context, c *Client) ([]string, error) {
	topics, err := c.Admin.ListTopics(ctx)
	return topics.Names(), err
}

// GroupNames lists groups, for [Flags.Complete].
func GroupNames(ctx context.Context, c *Client) ([]string, error) {
	groups, err := c.Admin.ListGroups(ctx)
	return groups.Groups(), err
}

// OnlyFirst limits a completion to a command's first argument.
func OnlyFirst(complete cobra.CompletionFunc) cobra.CompletionFunc {
	return func(cmd *cobra.Command, args []string, prefix string) ([]string, cobra.ShellCompDirective) {
		if len(args) > 0 {
			return nil, cobra.ShellCompDirectiveNoFileComp
		}
		return complete(cmd, args, prefix)
	}
}

// BrokerIDs lists the brokers that are up, for [Flags.Complete].
func BrokerIDs(ctx context.Context, c *Client) (ids []string, err error) {
	brokers, err := c.Admin.ListBrokers(ctx)
	for _, b := range brokers {
		ids = append(ids, fmt.Sprint(b.NodeID))
	}
	return ids, err
}
