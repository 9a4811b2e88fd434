package serve

import (
	"cmp"
	"fmt"
	"io"
	"log/slog"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/millrace-broker/millrace/cmd/millrace/internal/cli"
)

// logFlags choose the form of the log. Each has a variable, for containers, which the flag overrides.
type logFlags struct{ level, format string }

func (f *logFlags) addTo(cmd *cobra.Command) {
	cmd.Flags().StringVar(&f.level, "log-level", "", "the lowest `level` to log: debug, info, warn or error (default $MILLRACE_LOG_LEVEL, or info)")
	cmd.Flags().StringVar(&f.format, "log-format", "", "the log's `format`: text or json (default $MILLRACE_LOG_FORMAT, or text)")
}

// choose returns the value in force, and where it is from.
func choose(flag, flagName, variable, standard string) (value, source string) {
	if flag != "" {
		return strings.TrimSpace(flag), flagName
	}
	return cmp.Or(strings.TrimSpace(os.Getenv(variable)), standard), variable
}

func (f *logFlags) parse() (newLogger func(io.Writer) *slog.Logger, err error) {
	var level slog.Level
	name, source := choose(f.level, "--log-level", "MILLRACE_LOG_LEVEL", "info")
	if err := level.UnmarshalText([]byte(name)); err != nil {
		return nil, cli.Usagef("%s %q: use debug, info, warn or error", source, name)
	}
	switch format, source := choose(f.format, "--log-format", "MILLRACE_LOG_FORMAT", "text"); strings.ToLower(format) {
	case "text":
		options := &slog.HandlerOptions{Level: level}
		return func(w io.Writer) *slog.Logger { return slog.New(slog.NewTextHandler(w, options)) }, nil
	case "json":
		options := &slog.HandlerOptions{Level: level, ReplaceAttr: asInText}
		return func(w io.Writer) *slog.Logger { return slog.New(slog.NewJSONHandler(w, options)) }, nil
	default:
		return nil, cli.Usagef("%s %q: use text or json", source, format)
	}
}

// asInText gives partitions, states and durations the form that they have in the text log, and not that of their Go types.
func asInText(_ []string, a slog.Attr) slog.Attr {
	if kind := a.Value.Kind(); kind == slog.KindAny || kind == slog.KindDuration {
		if value, ok := a.Value.Any().(fmt.Stringer); ok {
			return slog.String(a.Key, fmt.Sprint(value))
		}
	}
	return a
}
