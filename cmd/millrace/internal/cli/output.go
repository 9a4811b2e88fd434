package cli

import (
	"encoding/json"
	"fmt"
	"io"

	"github.com/spf13/cobra"
)

// Output prints a command's result for people or, with --json, for programs.
type Output struct {
	cmd  *cobra.Command
	json bool
}

// NewOutput gives cmd a --json flag.
func NewOutput(cmd *cobra.Command) *Output {
	o := &Output{cmd: cmd}
	cmd.Flags().BoolVar(&o.json, "json", false, "print JSON, one value on each line")
	return o
}

// JSON reports whether --json was given.
func (o *Output) JSON() bool { return o.json }

// Print writes result to standard output as one line of JSON if that was asked for, and otherwise calls text.
// A command that streams its results calls Print for each. Control characters are escaped either way.
func (o *Output) Print(result any, text func(io.Writer) error) error {
	if !o.json {
		return text(Escaping(o.cmd.OutOrStdout()))
	}
	encoder := json.NewEncoder(Escaping(o.cmd.OutOrStdout()))
	encoder.SetEscapeHTML(false)
	return encoder.Encode(result)
}

// Printf is [Output.Print] for a result whose text is one formatted string.
func (o *Output) Printf(result any, format string, args ...any) error {
	return o.Print(result, func(w io.Writer) error {
		_, err := fmt.Fprintf(w, format, args...)
		return err
	})
}
