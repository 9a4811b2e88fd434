package recordcmd

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"slices"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/millrace-broker/millrace/internal/kafka"

	"github.com/spf13/cobra"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/millrace-broker/millrace/cmd/millrace/internal/cli"
	"github.com/millrace-broker/millrace/cmd/millrace/internal/client"
	"github.com/millrace-broker/millrace/cmd/millrace/internal/offsets"
)

type partitionRanges = map[kafka.Partition]offsets.Range

type consumer struct {
	cmd     *cobra.Command
	cluster *client.Flags
	printer

	topic           string
	from            offsets.Place
	partitions      []int32
	group, protocol string
	count           int64
	exit, committed bool
	uncommitted     bool

	printed   int64
	positions positions
	obstacles obstacles
	// unacknowledged is the last failure to acknowledge records of a share group, until it is reported.
	unacknowledged atomic.Pointer[error]
}

// Consume returns `millrace consume`.
func Consume() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "consume TOPIC",
		Short: "Print a topic's records",
		Long: `Print a topic's records, one value on each line, and wait for more until Ctrl-C.

Aborted transactions are left out, and a partition ends at its first open one, unless --read-uncommitted is given.

` + offsets.PlaceHelp + `

With --group, reading resumes at the group's offsets, and --from counts only where it has none. What has been printed
is committed, and no more. A pipe or a file gets the exact bytes; on a terminal, control characters are escaped.

With --group-protocol share the group is a queue, and a record is accepted once it is printed. The group's own settings
decide where it begins, by default at the end, and whether it reads aborted transactions, as by default it does.`,
		Example: `  millrace consume greetings --exit
  millrace consume orders --from end --key-separator : --show time,partition,offset
  millrace consume orders --from 15m --exit --json
  millrace consume orders --group billing --count 10
  millrace consume orders --group jobs --group-protocol share
  millrace consume photos --from -1 --count 1 --delimiter '' > cat.jpg`,
		Args: cobra.ExactArgs(1),
	}
	c := &consumer{cmd: cmd, cluster: client.AddFlags(cmd), obstacles: obstacles{}}
	flags := cmd.Flags()
	c.from.AddFlag(cmd, "from", "where to begin (default start)")
	flags.Int32SliceVar(&c.partitions, "partition", nil, "read only these `partitions`, such as 0,2")
	flags.Lookup("partition").DefValue = ""
	flags.StringVar(&c.group, "group", "", "join the group of this `name`, and commit to it")
	cli.CompleteFlag(cmd, "group", c.cluster.Complete(client.GroupNames))
	flags.StringVar(&c.protocol, "group-protocol", classicProtocol, "the group's `protocol`: classic, consumer or share")
	cli.Suggest(cmd, "group-protocol", protocols()...)
	flags.Int64Var(&c.count, "count", 0, "stop after this many records")
	flags.BoolVar(&c.exit, "exit", false, "stop at what is now the end")
	flags.BoolVar(&c.committed, "read-committed", true, "leave out aborted transactions, and wait for open ones")
	flags.BoolVar(&c.uncommitted, "read-uncommitted", false, "print the records of aborted and open transactions too")
	c.addFlags(cmd)
	cmd.ValidArgsFunction = client.OnlyFirst(c.cluster.Complete(client.TopicNames))
	cmd.RunE = func(_ *cobra.Command, args []string) error {
		c.topic = args[0]
		return c.run()
	}
	return cmd
}

func (c *consumer) checkFlags() error {
	switch given := c.cmd.Flags().Changed; {
	case given("count") && c.count < 1:
		return cli.Usagef("--count must be 1 or more")
	case given("group") && c.group == "":
		return cli.Usagef("--group is empty")
	case !slices.Contains(protocols(), c.protocol):
		return cli.Usagef("--group-protocol must be classic, consumer or share")
	case given("group-protocol") && !given("group"):
		return cli.Usagef("--group-protocol needs --group")
	case given("group") && given("partition"):
		return cli.Usagef("--partition does not go with --group, which shares out the partitions")
	case given("read-committed") && c.committed && c.uncommitted:
		return cli.Usagef("--read-committed does not go with --read-uncommitted")
	}
	if c.protocol == shareProtocol {
		if err := c.checkShareFlags(); err != nil {
			return err
		}
	}
	c.committed = c.committed && !c.uncommitted
	return c.prepare(c.cmd)
}

func (c *consumer) run() error {
	if err := c.checkFlags(); err != nil {
		return err
	}
	reader, err := c.connect()
	if err != nil {
		return err
	}
	defer reader.Close()
	ctx, restoreSignals := cli.Interruptible(c.cmd.Context())
	defer restoreSignals()
	// A closed pipe would otherwise end the process before it has committed and left its group.
	pipe := make(chan os.Signal, 1)
	signal.Notify(pipe, syscall.SIGPIPE)
	defer signal.Stop(pipe)

	err = c.read(ctx, reader)
	switch interrupted := ctx.Err() != nil && (err == nil || errors.Is(err, ctx.Err())); {
	case interrupted && (c.exit || c.count > 0) && !c.finished(): // a script must not mistake partial output for all of it
		err = fmt.Errorf("%w after %s", errInterrupted, cli.Count(c.printed, "record", "records"))
	case interrupted, errors.Is(err, syscall.EPIPE):
		err = nil
	}
	return reader.Explain(errors.Join(err, c.leave(context.WithoutCancel(ctx), reader)))
}

// connect fixes where each partition begins and ends, and returns a client that reads from there.
func (c *consumer) connect() (*client.Client, error) {
	admin, err := c.cluster.Connect(c.cmd)
	if err != nil {
		return nil, err
	}
	defer admin.Close()
	ctx, cancel := admin.WithTimeout(c.cmd.Context())
	defer cancel()
	if err := c.locate(ctx, admin); err != nil {
		return nil, errors.Join(admin.Explain(err), brokersFaults(ctx, admin, c.topic))
	}
	if c.protocol == shareProtocol {
		return admin.WithOptions(c.shareOptions()...)
	}
	options := []kgo.Opt{
		kgo.ConsumeResetOffset(kgo.NewOffset().AtStart()), kgo.FetchIsolationLevel(c.isolation()), kgo.FetchMaxWait(idleAfter),
		kgo.KeepControlRecords(), // a partition may end in one
		kgo.KeepRetryableFetchErrors(),
	}
	if c.group != "" {
		return admin.WithOptions(append(options, c.groupOptions()...)...)
	}
	starts := make(map[int32]kgo.Offset)
	for index, offset := range c.positions.next {
		starts[index] = kgo.NewOffset().At(offset)
	}
	return admin.WithOptions(append(options, kgo.ConsumePartitions(map[string]map[int32]kgo.Offset{c.topic: starts}))...)
}

func (c *consumer) isolation() kgo.IsolationLevel {
	if c.committed {
		return kgo.ReadCommitted()
	}
	return kgo.ReadUncommitted()
}

func (c *consumer) locate(ctx context.Context, admin *client.Client) error {
	topic, err := admin.Topic(ctx, c.topic)
	if err != nil {
		return err
	}
	query := offsets.Query{}
	if query.Partitions, err = offsets.Select(topic, c.partitions); err != nil {
		return err
	}
	written, err := query.Ranges(ctx, admin)
	if err != nil {
		return err
	}
	readable, err := c.readable(ctx, admin, query.Partitions, written)
	if err != nil {
		return err
	}
	// An offset or a time may lie behind an open transaction, and must not be moved back to its beginning.
	bounds := written
	if c.from.CountsFromEnd() {
		bounds = readable
	}
	c.from.WarnIfOutside(c.cmd, bounds)
	starts, err := c.from.Resolve(ctx, admin, query, bounds)
	if err != nil {
		return err
	}
	c.positions.begin(starts, readable, c.group != "")
	c.positions.needsConfirming = c.protocol != classicProtocol
	switch {
	case c.protocol == shareProtocol:
		return c.checkShareGroup(ctx, admin)
	case c.group != "":
		return c.checkGroup(ctx, admin)
	}
	return nil
}

// readable returns the part of what is written that may be printed now, and warns if --exit will leave the rest out.
func (c *consumer) readable(ctx context.Context, admin *client.Client, partitions []kadm.PartitionDetail, written partitionRanges,
) (partitionRanges, error) {
	if !c.committed {
		return written, nil
	}
	stable, err := offsets.Query{Partitions: partitions, Committed: true}.Ranges(ctx, admin)
	if err != nil {
		return nil, err
	}
	advice := "; --read-uncommitted reads on"
	if c.protocol == shareProtocol {
		advice = ""
	}
	for _, partition := range offsets.Sorted(stable) {
		if end := stable[partition].End; c.exit && end < written[partition].End {
			cli.Notef(c.cmd, "warning: %v ends at offset %d for now, where a transaction is open%s", partition, end, advice)
		}
	}
	return stable, nil
}

// idleAfter is how long a poll waits for records before the reader checks why none came.
const idleAfter = 500 * time.Millisecond

func (c *consumer) read(ctx context.Context, reader *client.Client) error {
	w := watch{consumer: c, reader: reader, lastRecord: time.Now(), lastCheck: time.Now()}
	handle := c.handle
	if c.protocol == shareProtocol {
		handle = c.accept
	}
	for !c.finished() {
		poll, cancel := context.WithTimeout(ctx, idleAfter)
		fetches := reader.PollFetches(poll)
		cancel()
		taken, err := handle(reader, fetches)
		err = cmp.Or(err, c.failure(fetches))
		reader.AllowRebalance()
		if err == nil {
			err = w.check(ctx, taken)
		}
		if err != nil || ctx.Err() != nil {
			return err
		}
	}
	return nil
}

func (c *consumer) hasEnough() bool { return c.count > 0 && c.printed >= c.count }

func (c *consumer) finished() bool { return c.hasEnough() || c.exit && c.positions.atEnd() }

// handle prints what was fetched, and only then marks it for the group. It returns how many records it took: with
// --exit, those beyond the end are no progress.
func (c *consumer) handle(reader *client.Client, fetches kgo.Fetches) (int, error) {
	var done []*kgo.Record
	for r := range fetches.RecordsAll() {
		delete(c.obstacles, r.Partition)
		if c.hasEnough() && !r.Attrs.IsControl() {
			break
		}
		if !c.positions.advance(r.Partition, r.Offset) && c.exit {
			continue
		}
		done = append(done, r)
		if !r.Attrs.IsControl() {
			c.printed++
			if err := c.print(r); err != nil {
				return 0, err
			}
		}
	}
	if err := c.flush(); err != nil {
		return 0, err
	}
	reader.MarkCommitRecords(done...)
	return len(done), nil
}

// failure returns the first of the errors that end the reading.
func (c *consumer) failure(fetches kgo.Fetches) error {
	failures := slices.DeleteFunc(fetches.Errors(), c.tolerates)
	if len(failures) == 0 {
		return nil
	}
	if failures[0].Topic == "" && c.group != "" {
		return c.groupError(failures[0].Err)
	}
	if _, coded := errors.AsType[*kerr.Error](failures[0].Err); !coded && failures[0].Partition >= 0 && failures[0].Topic != "" {
		return c.partitionError(failures[0].Partition, failures[0].Err)
	}
	return client.TopicError(c.topic, failures[0].Err, "")
}

// tolerates reports whether reading goes on after a failure, and warns of one that matters.
func (c *consumer) tolerates(failure kgo.FetchError) bool {
	if _, lost := errors.AsType[*kgo.ErrDataLoss](failure.Err); lost {
		cli.Notef(c.cmd, "warning: %v", failure.Err)
		return true
	}
	idle := errors.Is(failure.Err, context.DeadlineExceeded) || errors.Is(failure.Err, context.Canceled)
	return idle || c.rejoinsAfter(failure.Err) || c.obstacles.note(failure)
}
