package groupcmd

import (
	"context"
	"io"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/cockroachdb/datadriven"
	"github.com/spf13/cobra"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/millrace-broker/millrace/cmd/millrace/internal/aclcmd"
	"github.com/millrace-broker/millrace/cmd/millrace/internal/clitest"
	"github.com/millrace-broker/millrace/cmd/millrace/internal/recordcmd"
)

// TestGolden has two directives of its own: "member TOPIC GROUP [PROTOCOL]" consumes until the script ends,
// and "stuck-member TOPIC GROUP" joins but never commits.
func TestGolden(t *testing.T) {
	clitest.Suite{
		Commands: []func() *cobra.Command{New, aclcmd.New, recordcmd.Produce, recordcmd.Consume},
		Directives: map[string]func(*clitest.Script, *datadriven.TestData) string{
			"member": startMember, "stuck-member": startStuckMember,
		},
		Scrub: map[string]string{`millrace-[0-9a-f-]{36}`: "millrace-UUID", `[\w+/-]{22}==`: "UUID"},
	}.Run(t)
}

func startMember(s *clitest.Script, d *datadriven.TestData) string {
	ctx, stop := context.WithCancel(s.T.Context())
	args := []string{"consume", d.CmdArgs[0].Key, "--group", d.CmdArgs[1].Key}
	if len(d.CmdArgs) > 2 {
		args = append(args, "--group-protocol", d.CmdArgs[2].Key)
	}
	var running sync.WaitGroup
	running.Go(func() {
		var stderr strings.Builder
		if s.Execute(ctx, args, nil, io.Discard, &stderr) != 0 {
			s.T.Errorf("the member failed: %s", &stderr)
		}
	})
	s.T.Cleanup(func() {
		stop()
		running.Wait()
	})
	return ""
}

func startStuckMember(s *clitest.Script, d *datadriven.TestData) string {
	member, err := kgo.NewClient(kgo.SeedBrokers(s.Addr), kgo.DisableAutoCommit(),
		kgo.ConsumeTopics(d.CmdArgs[0].Key), kgo.ConsumerGroup(d.CmdArgs[1].Key))
	s.Check(err)
	s.T.Cleanup(member.Close)
	return ""
}

func FuzzSelection(f *testing.F) {
	for _, text := range []string{"orders", "orders:0, 2", "orders:", ":1", "a:-1", "a:4294967296"} {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		s, err := parseSelection(text)
		if err != nil {
			return
		}
		// No partitions means all of them, which a list that was meant to name some must never become.
		if s.topic == "" || strings.Contains(text, ":") == (len(s.indexes) == 0) {
			t.Errorf("%q is read as %+v", text, s)
		}
		if slices.ContainsFunc(s.indexes, func(index int32) bool { return !strings.Contains(text, strconv.Itoa(int(index))) }) {
			t.Errorf("%q is read as %+v", text, s)
		}
	})
}
