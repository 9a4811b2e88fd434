package configcmd

import (
	"testing"

	"github.com/spf13/cobra"

	"github.com/millrace-broker/millrace/cmd/millrace/internal/clitest"
	"github.com/millrace-broker/millrace/cmd/millrace/internal/topiccmd"
)

func TestScripts(t *testing.T) {
	clitest.Suite{Commands: []func() *cobra.Command{New, topiccmd.New}}.Run(t)
}
