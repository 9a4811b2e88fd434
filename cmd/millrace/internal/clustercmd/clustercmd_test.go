package clustercmd

import (
	"errors"
	"io/fs"
	"os"
	"strings"
	"testing"

	"github.com/cockroachdb/datadriven"
	"github.com/spf13/cobra"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/millrace-broker/millrace/cmd/millrace/internal/clitest"
	"github.com/millrace-broker/millrace/cmd/millrace/internal/configcmd"
	"github.com/millrace-broker/millrace/cmd/millrace/internal/logcmd"
	"github.com/millrace-broker/millrace/cmd/millrace/internal/recordcmd"
	"github.com/millrace-broker/millrace/cmd/millrace/internal/topiccmd"
)

// What takes several brokers is tested in test/cluster.
func TestScripts(t *testing.T) {
	var disk dataBroker
	clitest.Suite{
		Commands: []func() *cobra.Command{New, configcmd.New, topiccmd.New, logcmd.New, recordcmd.Produce, recordcmd.Consume},
		Directives: map[string]func(*clitest.Script, *datadriven.TestData) string{
			"identify": identify, "gone": gone, "serve": disk.serve, "stop": disk.stop, "spoil": spoil, "rename": rename,
		},
		Scrub: map[string]string{
			`(damaged|set-aside): [^\n]*?( \(.millrace cluster|\n)`: "$1: CAUSE$2", `"cause":"[^"]*"`: `"cause":"CAUSE"`,
			`crc -?[0-9a-f]+\b`: "crc X", `has \d+ bytes left`: "has N bytes left", `(?m)^(damage|note|  done): .*\n`: "",
		},
	}.Run(t)
}

// "identify" has $CLUSTER stand for the cluster's id.
func identify(s *clitest.Script, _ *datadriven.TestData) string {
	c, err := kgo.NewClient(kgo.SeedBrokers(s.Addr))
	s.Check(err)
	defer c.Close()
	metadata, err := kadm.NewClient(c).BrokerMetadata(s.T.Context())
	s.Check(err)
	s.Define("CLUSTER", metadata.Cluster)
	return ""
}

// "gone FILE" checks that there is no such file.
func gone(s *clitest.Script, d *datadriven.TestData) string {
	if _, err := os.Stat(d.CmdArgs[0].Key); !errors.Is(err, fs.ErrNotExist) {
		d.Fatalf(s.T, "the file is still there (%v)", err)
	}
	return ""
}

func TestRates(t *testing.T) {
	for text, want := range map[string]rate{"50MB": 50e6, "1.5 GiB/s": 3 << 29, "50000000": 50e6, "10m": 10e6, "None": 0} {
		if got := rate(1); got.Set(text) != nil || got != want {
			t.Errorf("%q is read as %d", text, got)
		}
	}
	for text := range strings.SplitSeq("0;50;-1MB;1,5MB;fast;9EiB;", ";") {
		if err := new(rate).Set(text); err == nil {
			t.Errorf("%q is accepted", text)
		}
	}
}
