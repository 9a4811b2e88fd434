package cli

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"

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

// WriteFile creates a file and syncs it, and leaves none if that fails. flag is os.O_EXCL or os.O_TRUNC.
func WriteFile(path string, data []byte, flag int, mode os.FileMode) error {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|flag, mode)
	if err != nil {
		return err
	}
	_, err = file.Write(data)
	if err := errors.Join(err, file.Sync(), file.Close()); err != nil {
		return errors.Join(err, os.Remove(path))
	}
	return nil
}
