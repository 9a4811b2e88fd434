package cli

import (
	"errors"
	"fmt"
	"os"

	"github.com/spf13/cobra"

	"github.com/millrace-broker/millrace/internal/config"
)

// AddBrokerSettings makes cmd take a server.properties and --override. The result is filled in by the time that cmd runs.
func AddBrokerSettings(cmd *cobra.Command) *config.Sources {
	sources := new(config.Sources)
	// An array, because a slice flag would split a value at its commas.
	cmd.Flags().StringArrayVar(&sources.Overrides, "override", nil, "a setting, as `key=value`; may be repeated")
	cmd.Args = func(_ *cobra.Command, args []string) error {
		switch {
		case len(args) > 1:
			return fmt.Errorf("%s takes one file at most; put --override before each key=value", cmd.Name())
		case len(args) == 1 && args[0] == "":
			// Most likely an unset shell variable. Going on would mean a lone broker on the defaults.
			return errors.New("the name of the settings file is empty")
		case len(args) == 1:
			sources.File = args[0]
		}
		sources.Environ = os.Environ()
		return sources.CheckOverrides()
	}
	return sources
}
