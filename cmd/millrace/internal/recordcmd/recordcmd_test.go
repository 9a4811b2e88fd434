package recordcmd

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/cockroachdb/datadriven"
	"github.com/spf13/cobra"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/millrace-broker/millrace/cmd/millrace/internal/cli"
	"github.com/millrace-broker/millrace/cmd/millrace/internal/clitest"
	"github.com/millrace-broker/millrace/cmd/millrace/internal/configcmd"
	"github.com/millrace-broker/millrace/cmd/millrace/internal/topiccmd"
	"github.com/millrace-broker/millrace/internal/sched"
)

func suite() clitest.Suite {
	return clitest.Suite{
		Commands:   []func() *cobra.Command{Produce, Consume, topiccmd.New, configcmd.New},
		Directives: map[string]func(*clitest.Script, *datadriven.TestData) string{"transactions": transactions},
		Scrub:      map[string]string{`"timestampMs":(1[89]|17[5-9]|[2-9])\d+`: `"timestampMs":NOW`},
	}
}

func TestGolden(t *testing.T) { suite().Run(t) }

// transactions writes to the topic that it is given. Each line is a producer's name, and a value, commit or abort.
func transactions(s *clitest.Script, d *datadriven.TestData) string {
	producers := make(map[string]*kgo.Client)
	for line := range strings.Lines(d.Input) {
		name, word, _ := strings.Cut(strings.TrimSpace(line), " ")
		if producers[name] == nil {
			c, err := kgo.NewClient(kgo.SeedBrokers(s.Addr), kgo.TransactionalID(name), kgo.TransactionTimeout(10*time.Minute), kgo.DefaultProduceTopic(d.CmdArgs[0].Key))
			s.Check(err)
			s.T.Cleanup(c.Close)
			s.Check(c.BeginTransaction())
			producers[name] = c
		}
		if word == "commit" || word == "abort" {
			s.Check(producers[name].EndTransaction(s.T.Context(), word == "commit"))
		} else {
			s.Check(producers[name].ProduceSync(s.T.Context(), kgo.StringRecord(word)).FirstErr())
		}
	}
	return ""
}

func withBroker(t *testing.T) *clitest.Script {
	t.Helper()
	s := suite().Start(t)
	s.StartBroker("BROKER")
	return s
}

// must runs a command line that has to succeed, and returns its standard output.
func must(s *clitest.Script, line, stdin string) string {
	s.T.Helper()
	var stdout, stderr strings.Builder
	if s.Execute(s.T.Context(), strings.Fields(line), strings.NewReader(stdin), &stdout, &stderr) != cli.StatusOK {
		s.T.Fatalf("%s: %s", line, &stderr)
	}
	return stdout.String()
}

// background runs a command line, and returns a function that waits for its status and its standard error.
func background(ctx context.Context, s *clitest.Script, line string, stdin io.Reader, stdout io.Writer) func() (int, string) {
	var stderr strings.Builder
	status := make(chan int, 1)
	go func() { status <- s.Execute(ctx, strings.Fields(line), stdin, stdout, &stderr) }()
	return func() (int, string) { return <-status, stderr.String() }
}

func TestBytesComeBackExactly(t *testing.T) {
	s := withBroker(t)
	noise := make([]byte, 64<<10)
	_, err := rand.NewChaCha8([32]byte{}).Read(noise)
	s.Check(err)
	data := "\xef\xbb\xbf\r\n\x00" + string(noise) + "\n"
	large := strings.Repeat(data, 20) // beyond the default limit
	must(s, "topic create whole --set max.message.bytes=2000000", "")
	must(s, "produce whole --whole", large)
	must(s, `produce split --delimiter \n --codec zstd`, data)
	must(s, "produce copy --from-json", must(s, "consume split --exit --json", ""))
	for line, want := range map[string]string{"consume whole --exit --delimiter=": large, "consume split --exit": data, "consume copy --exit": data} {
		if got := must(s, line, ""); got != want {
			t.Errorf("%s gives %d other bytes for %d", line, len(got), len(want))
		}
	}
}

func TestFollowingSeesNewRecordsAndPartitions(t *testing.T) {
	s := withBroker(t)
	must(s, "produce news", "old")
	printed, stdout := io.Pipe()
	ctx, interrupt := context.WithCancel(t.Context())
	wait := background(ctx, s, "consume news", nil, stdout)
	lines := bufio.NewScanner(printed)
	expect := func(want string) {
		lines.Scan()
		if lines.Text() != want {
			t.Errorf("got %q, want %q", lines.Text(), want)
		}
	}
	expect("old")
	must(s, "produce news", "new")
	expect("new")
	must(s, "topic alter news --partitions 2", "")
	must(s, "produce news --partition 1", "grown")
	expect("grown")
	interrupt()
	if status, stderr := wait(); status != cli.StatusOK || stderr != "" {
		t.Errorf("got status %d and %q", status, stderr)
	}
}

func TestInterruptedConsumeIsNotTakenForWhole(t *testing.T) {
	s := withBroker(t)
	must(s, "produce a", "one\n")
	printed, stdout := io.Pipe()
	ctx, interrupt := context.WithCancel(t.Context())
	wait := background(ctx, s, "consume a --count 2", nil, stdout)
	bufio.NewScanner(printed).Scan()
	interrupt()
	if status, stderr := wait(); status != cli.StatusFailed || stderr != "millrace: interrupted after 1 record\n" {
		t.Errorf("got status %d and %q", status, stderr)
	}
}

// Partition 0 ends in an aborted record whose marker lies behind an open transaction, so no record says that it has ended.
func TestExitEndsWhileAnotherPartitionIsBusy(t *testing.T) {
	s := withBroker(t)
	must(s, "topic create a", "")
	transactions(s, &datadriven.TestData{CmdArgs: []datadriven.CmdArg{{Key: "a"}}, Input: "x aborted\ny open\nx abort\n"})
	must(s, "topic alter a --partitions 2", "")
	ctx, stop := context.WithCancel(t.Context())
	busy, err := kgo.NewClient(kgo.SeedBrokers(s.Addr), kgo.RecordPartitioner(kgo.ManualPartitioner()), kgo.MetadataMinAge(100*time.Millisecond))
	s.Check(err)
	defer busy.Close()
	var writing sync.WaitGroup
	writing.Go(func() {
		for sched.Sleep(ctx, 10*time.Millisecond) == nil {
			busy.Produce(ctx, &kgo.Record{Topic: "a", Partition: 1}, nil)
		}
	})
	defer writing.Wait()
	defer stop()
	if got := must(s, "consume a --exit --read-committed --null= --delimiter= --timeout 2m", ""); got != "" {
		t.Errorf("got %q", got)
	}
}

func TestClosedPipeEndsQuietlyAndCommitsNothing(t *testing.T) {
	s := withBroker(t)
	must(s, "produce a", "one\ntwo\n")
	readEnd, writeEnd, err := os.Pipe()
	s.Check(err)
	s.Check(readEnd.Close())
	if status, stderr := background(t.Context(), s, "consume a --group g", nil, writeEnd)(); status != cli.StatusOK || stderr != "" {
		t.Errorf("got status %d and %q", status, stderr)
	}
	s.Check(writeEnd.Close())
	if got := must(s, "consume a --group g --exit", ""); got != "one\ntwo\n" {
		t.Errorf("the group then reads %q", got)
	}
}

func TestClosedPipeAcceptsNothing(t *testing.T) {
	s := suite().Start(t)
	s.StartBroker("BROKER", "share.coordinator.state.topic.num.partitions=1",
		"group.share.min.heartbeat.interval.ms=50", "group.share.heartbeat.interval.ms=50", "group.share.assignment.interval.ms=0")
	must(s, "produce a", "one\ntwo\n")
	must(s, "config set --group g share.auto.offset.reset=earliest", "")
	readEnd, writeEnd, err := os.Pipe()
	s.Check(err)
	s.Check(readEnd.Close())
	const member = "consume a --group g --group-protocol share"
	if status, stderr := background(t.Context(), s, member, nil, writeEnd)(); status != cli.StatusOK || stderr != "" {
		t.Errorf("got status %d and %q", status, stderr)
	}
	s.Check(writeEnd.Close())
	if got := must(s, member+" --exit", ""); got != "one\ntwo\n" {
		t.Errorf("the group then reads %q", got)
	}
}

// TestProduceEndsWhileInputIsOpen also shows that a line is sent without waiting for the next.
func TestProduceEndsWhileInputIsOpen(t *testing.T) {
	s := withBroker(t)
	must(s, "topic create a", "")
	stdin, typed := io.Pipe()
	defer func() { s.Check(typed.Close()) }()
	ctx, interrupt := context.WithCancel(t.Context())
	wait := background(ctx, s, "produce a", stdin, io.Discard)
	fmt.Fprint(typed, "1\n")
	must(s, "consume a --count 1", "")
	interrupt()
	if status, stderr := wait(); status != cli.StatusFailed || stderr != "millrace: interrupted; 1 record was delivered\n" {
		t.Errorf("got status %d and %q", status, stderr)
	}
}

func TestDeliveryGivesUpOnlyOnRecordsThatAreOpen(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		n := new(deliveryTracker)
		for _, step := range []struct {
			name string
			do   func()
			done bool
		}{
			{"input is slow", func() { time.Sleep(time.Hour) }, false},
			{"two are sent", func() { n.begin(); n.begin(); time.Sleep(time.Minute) }, false},
			{"one is acknowledged", func() { n.complete(1, nil); time.Sleep(time.Minute) }, false},
			{"the other is not", func() { n.begin(); time.Sleep(time.Second) }, true},
		} {
			step.do()
			if n.done(time.Minute) != step.done {
				t.Errorf("%s: done is not %v", step.name, step.done)
			}
		}
	})
}

func TestCauseOfUnacknowledgedRecords(t *testing.T) {
	for want, partition := range map[string]kadm.PartitionDetail{
		"<nil>":                     {Replicas: []int32{1}, ISR: []int32{1}},
		"partition 0 has no leader": {Leader: -1},
		"partition 0 has 1 replica in sync, and min.insync.replicas is 2": {Replicas: []int32{1, 2}, ISR: []int32{1}},
	} {
		if got := fmt.Sprint(firstUnwritable(kadm.TopicDetail{Partitions: kadm.PartitionDetails{0: partition}}, 2)); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}

func TestTerminalGetsEscapes(t *testing.T) {
	var shown bytes.Buffer
	p := printer{out: cli.NewOutput(new(cobra.Command)), terminal: true, w: bufio.NewWriter(&shown), show: []string{"headers", "key"}}
	r := &kgo.Record{Key: []byte("\x1b[2J"), Value: []byte("é\t\n\xff\u202e"), Headers: []kgo.RecordHeader{{Key: "\a", Value: []byte("\r")}}}
	if err := errors.Join(p.print(r), p.flush()); err != nil || shown.String() != "\\u0007=\\u000d\t\\u001b[2J\té\t\\u000a\\xff\\u202e" {
		t.Errorf("got %q, %v", &shown, err)
	}
}

func TestFollowingEndsWithItsLogin(t *testing.T) {
	s := suite().Start(t)
	const module = "sasl.jaas.config=org.apache.kafka.common.security.plain.PlainLoginModule required "
	const users = "listener.name.sasl_plaintext.plain." + module
	s.StartBroker("BROKER", "listeners=SASL_PLAINTEXT://127.0.0.1:0", "inter.broker.listener.name=SASL_PLAINTEXT",
		"sasl.enabled.mechanisms=PLAIN", "sasl.mechanism.inter.broker.protocol=PLAIN", "password.encoder.secret=encoder",
		users+"user_ann=old;")
	t.Chdir(t.TempDir())
	login := "security.protocol=SASL_PLAINTEXT\nsasl.mechanism=PLAIN\n" + module + "username=ann password=old;"
	s.Check(os.WriteFile("ann.properties", []byte(login), 0o600))
	const asAnn = " --command-config ann.properties"
	must(s, "produce news"+asAnn, "first")

	printed, stdout := io.Pipe()
	ctx, cancel := context.WithTimeout(t.Context(), 30*time.Second)
	defer cancel()
	wait := background(ctx, s, "consume news"+asAnn, nil, stdout)
	bufio.NewScanner(printed).Scan()
	key, value, _ := strings.Cut(users+"user_ann=new;", "=")
	s.Check(os.WriteFile("users", []byte(value), 0o600))
	must(s, "config set --broker 1001 --from-file "+key+"=users"+asAnn, "")
	if status, stderr := wait(); status == cli.StatusOK || !strings.Contains(stderr, "no longer accepts the login") {
		t.Errorf("got status %d and %q", status, stderr)
	}
}
