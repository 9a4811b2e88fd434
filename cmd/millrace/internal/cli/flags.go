package cli

import (
	"errors"
	"fmt"
	"log/slog"
	"os"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/millrace-broker/millrace/internal/config"
	"github.com/millrace-broker/millrace/segment/batch"
)

// Suggest has shells offer words for a flag.
func Suggest(cmd *cobra.Command, flag string, words ...string) {
	CompleteFlag(cmd, flag, cobra.FixedCompletions(words, cobra.ShellCompDirectiveNoFileComp))
}

// CompleteFlag has shells ask complete for a flag's values.
func CompleteFlag(cmd *cobra.Command, flag string, complete cobra.CompletionFunc) {
	if err := cmd.RegisterFlagCompletionFunc(flag, complete); err != nil {
		panic(err) // we have misspelled the flag
	}
}

// AddProducerFlags gives cmd --codec and --acks, where -1 stands for all.
func AddProducerFlags(cmd *cobra.Command, compression *batch.Codec, count *int) {
	cmd.Flags().Var(codec{compression}, "codec", "none, gzip, snappy, lz4 or zstd")
	Suggest(cmd, "codec", "none", "gzip", "snappy", "lz4", "zstd")
	cmd.Flags().Var(acks{count}, "acks", "0, 1 or all")
	Suggest(cmd, "acks", "0", "1", "all")
}

type codec struct{ *batch.Codec }

func (codec) Type() string { return "name" }

func (c codec) Set(text string) error {
	for *c.Codec = batch.None; *c.Codec <= batch.Zstd; *c.Codec++ {
		if strings.EqualFold(text, c.String()) {
			return nil
		}
	}
	return errors.New("use none, gzip, snappy, lz4 or zstd")
}

type acks struct{ count *int }

func (acks) Type() string { return "count" }

func (a acks) String() string { return strings.Replace(strconv.Itoa(*a.count), "-1", "all", 1) }

func (a acks) Set(text string) error {
	count, known := map[string]int{"0": 0, "1": 1, "-1": -1, "all": -1}[strings.ToLower(text)]
	*a.count = count
	if !known {
		return errors.New("use 0, 1 or all")
	}
	return nil
}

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

// WithBrokerSettings makes cmd take a broker's settings and pass them to run.
func WithBrokerSettings(cmd *cobra.Command, run func(*config.Broker, *slog.Logger) error) *cobra.Command {
	sources := AddBrokerSettings(cmd)
	cmd.RunE = func(*cobra.Command, []string) error {
		log := slog.New(slog.NewTextHandler(cmd.ErrOrStderr(), &slog.HandlerOptions{Level: slog.LevelWarn}))
		settings, warnings, err := config.Load(*sources)
		for _, warning := range warnings {
			log.Warn(warning) // a misspelt key would pick the wrong store
		}
		if err != nil {
			return err
		}
		return run(settings, log)
	}
	return cmd
}
