package usercmd

import (
	"os"
	"strconv"
	"testing"

	"github.com/cockroachdb/datadriven"
	"github.com/spf13/cobra"

	"github.com/millrace-broker/millrace/cmd/millrace/internal/clitest"
)

func TestScripts(t *testing.T) {
	clitest.Suite{
		Commands: []func() *cobra.Command{New},
		Directives: map[string]func(*clitest.Script, *datadriven.TestData) string{
			// "bytes FILE" saves a Go string.
			"bytes": func(s *clitest.Script, d *datadriven.TestData) string {
				text, err := strconv.Unquote(d.Input)
				s.Check(err)
				s.Check(os.WriteFile(d.CmdArgs[0].Key, []byte(text), 0o600))
				return ""
			},
		},
	}.Run(t)
}
