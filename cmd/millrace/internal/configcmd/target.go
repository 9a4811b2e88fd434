package configcmd

import (
	"context"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/millrace-broker/millrace/cmd/millrace/internal/cli"
	"github.com/millrace-broker/millrace/cmd/millrace/internal/client"
	"github.com/millrace-broker/millrace/cmd/millrace/internal/settings"
)

// target is the flags that say whose settings or quotas are meant.
type target struct {
	cmd        *cobra.Command
	topic      string
	group      string
	broker     int32
	allBrokers bool
	entity     quotaEntity
	allQuotas  bool // only describe has this flag
}

func newTarget(cmd *cobra.Command, connection *client.Flags) *target {
	t := &target{cmd: cmd}
	flags := cmd.Flags()
	flags.StringVar(&t.topic, "topic", "", "the settings of this `topic`")
	flags.StringVar(&t.group, "group", "", "the settings of this `group`, which need not exist yet")
	flags.Int32Var(&t.broker, "broker", 0, "the settings of the broker with this `id`")
	flags.BoolVar(&t.allBrokers, "all-brokers", false, "the settings that all brokers share")
	flags.Int32Var(&t.broker, "broker-logger", 0, "the log levels of the broker with this `id`")
	t.addQuotaFlags("user", "`user`", &t.entity.User)
	t.addQuotaFlags("client", "client `id`", &t.entity.Client)
	t.addQuotaFlags("ip", "IP `address`", &t.entity.IP)
	t.complete(connection)
	return t
}

// addQuotaFlags adds --name and --default-name, which both fill in part.
func (t *target) addQuotaFlags(name, noun string, part *string) {
	t.cmd.Flags().StringVar(part, name, "", "the quotas of this "+noun)
	usage := "the quotas of each " + strings.ReplaceAll(noun, "`", "") + " that has none of its own"
	t.cmd.Flags().BoolFunc("default-"+name, usage, func(text string) error {
		chosen, err := strconv.ParseBool(text)
		if chosen {
			*part = defaultEntity
		}
		return err
	})
	t.cmd.MarkFlagsMutuallyExclusive(name, "default-"+name)
}

func (t *target) complete(flags *client.Flags) {
	cli.CompleteFlag(t.cmd, "topic", flags.Complete(client.TopicNames))
	cli.CompleteFlag(t.cmd, "group", flags.Complete(client.GroupNames))
	cli.CompleteFlag(t.cmd, "broker", flags.Complete(client.BrokerIDs))
	cli.CompleteFlag(t.cmd, "broker-logger", flags.Complete(client.BrokerIDs))
	t.cmd.ValidArgsFunction = flags.Complete(func(ctx context.Context, c *client.Client) (keys []string, err error) {
		if err := t.check(); err != nil || t.isQuota() {
			return t.entity.keys(), err
		}
		all, err := t.describe(ctx, c)
		for _, s := range all {
			keys = append(keys, s.Key)
		}
		return keys, err
	})
}

func (t *target) given(names ...string) bool {
	return slices.ContainsFunc(names, t.cmd.Flags().Changed)
}

func (t *target) check() error {
	for _, name := range []string{"topic", "group", "user", "client", "ip"} {
		if t.given(name) && t.cmd.Flag(name).Value.String() == "" {
			return cli.Usagef("--%s is empty", name)
		}
	}
	kinds := []bool{
		t.given("topic"), t.given("group"), t.given("broker"), t.allBrokers, t.given("broker-logger"),
		t.entity.User != "" || t.entity.Client != "", t.entity.IP != "", t.allQuotas,
	}
	if len(slices.DeleteFunc(kinds, func(chosen bool) bool { return !chosen })) != 1 {
		return cli.Usagef("give one of --topic, --group, --broker, --all-brokers, --broker-logger, --user, --client and --ip; only --user and --client go together")
	}
	return nil
}

func (t *target) isQuota() bool { return t.allQuotas || t.entity != quotaEntity{} }

func (t *target) String() string {
	if t.isQuota() {
		return t.entity.String()
	}
	return t.resource().String()
}

func (t *target) resource() settings.Resource {
	switch {
	case t.given("topic"):
		return settings.Topic(t.topic)
	case t.given("group"):
		return settings.Group(t.group)
	case t.given("broker"):
		return settings.Broker(t.broker)
	case t.given("broker-logger"):
		return settings.Loggers(t.broker)
	}
	return settings.AllBrokers()
}

// checkAnswerable fails if the target is a broker that is down, as only that broker can answer for itself, or a group
// in a cluster that has no settings for groups. Kafka 3.9 would close the connection, or call the request invalid.
func (t *target) checkAnswerable(ctx context.Context, c *client.Client) error {
	switch {
	case t.given("broker", "broker-logger"):
		return c.CheckBrokerUp(ctx, t.broker)
	case t.given("group"):
		if served, err := c.Serves(ctx, kmsg.ListConfigResources, 1); served || err != nil {
			return err
		}
		return c.Require(ctx, kmsg.ConsumerGroupHeartbeat, 1, "settings of groups") // Kafka 4.0
	}
	return nil
}

func (t *target) describe(ctx context.Context, c *client.Client) ([]settings.Setting, error) {
	if err := t.checkAnswerable(ctx, c); err != nil {
		return nil, err
	}
	described, err := settings.Describe(ctx, c, []settings.Resource{t.resource()})
	return described[t.resource()], err
}
