package txncmd

import (
	"testing"
	"time"

	"github.com/cockroachdb/datadriven"
	"github.com/spf13/cobra"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/kversion"

	"github.com/millrace-broker/millrace/cmd/millrace/internal/aclcmd"
	"github.com/millrace-broker/millrace/cmd/millrace/internal/clitest"
	"github.com/millrace-broker/millrace/cmd/millrace/internal/topiccmd"
	"github.com/millrace-broker/millrace/segment/batch"
)

func TestScripts(t *testing.T) {
	clitest.Suite{
		Commands:   []func() *cobra.Command{New, aclcmd.New, topiccmd.New},
		Directives: map[string]func(*clitest.Script, *datadriven.TestData) string{"begin": begin, "hang": hang, "stable": stable},
		Scrub:      map[string]string{`\d{4}-\d\d-\d\dT[\d:.]+Z`: "TIME", `(TimeMs":)\d{13}`: "${1}0"},
	}.Run(t)
}

func connect(s *clitest.Script, options ...kgo.Opt) *kgo.Client {
	c, err := kgo.NewClient(append(options, kgo.SeedBrokers(s.Addr), kgo.DefaultProduceTopic("orders"))...)
	s.Check(err)
	s.T.Cleanup(c.Close)
	return c
}

// "begin ID [commit]" writes a record to orders in a transaction.
func begin(s *clitest.Script, d *datadriven.TestData) string {
	c := connect(s, kgo.TransactionalID(d.CmdArgs[0].Key), kgo.TransactionTimeout(10*time.Minute))
	s.Check(c.BeginTransaction())
	s.Check(c.ProduceSync(s.T.Context(), kgo.StringRecord("live")).FirstErr())
	if d.HasArg("commit") {
		s.Check(c.EndTransaction(s.T.Context(), kgo.TryCommit))
	}
	return ""
}

// "hang producer=N minutes=N" writes a transactional record of that age to orders, behind the coordinator's back.
func hang(s *clitest.Script, d *datadriven.TestData) string {
	var producer, minutes int64
	d.ScanArgs(s.T, "producer", &producer)
	d.ScanArgs(s.T, "minutes", &minutes)
	builder := batch.Builder{Transactional: true, Producer: &batch.Producer{ID: producer}}
	builder.Add(time.Now().Add(-time.Duration(minutes)*time.Minute).UnixMilli(), nil, []byte("hanging"))
	req := &kmsg.ProduceRequest{TransactionID: new("forgotten"), Topics: []kmsg.ProduceRequestTopic{
		{Topic: "orders", Partitions: []kmsg.ProduceRequestTopicPartition{{Records: builder.Build()}}},
	}}
	// A later Produce would have the coordinator add the partition.
	resp, err := req.RequestWith(s.T.Context(), connect(s, kgo.MaxVersions(kversion.V3_9_0())).SeedBrokers()[0])
	s.Check(err)
	s.Check(kerr.ErrorForCode(resp.Topics[0].Partitions[0].ErrorCode))
	return ""
}

// "stable offset=N" checks how far a read_committed consumer of orders gets.
func stable(s *clitest.Script, d *datadriven.TestData) string {
	var want int64
	d.ScanArgs(s.T, "offset", &want)
	offsets, err := kadm.NewClient(connect(s)).ListCommittedOffsets(s.T.Context(), "orders")
	s.Check(err)
	if got := offsets["orders"][0]; got.Offset != want {
		d.Fatalf(s.T, "the last stable offset is %+v", got)
	}
	return ""
}
