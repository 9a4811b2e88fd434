package aclcmd

import (
	"testing"

	"github.com/spf13/cobra"

	"github.com/millrace-broker/millrace/cmd/millrace/internal/clitest"
)

func TestScripts(t *testing.T) { clitest.Suite{Commands: []func() *cobra.Command{New}}.Run(t) }
