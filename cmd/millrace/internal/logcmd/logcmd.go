// Package logcmd is `millrace log`: the flags and the printing for package repair.
package logcmd

import (
	"bufio"
	"cmp"
	"fmt"
	"io"
	"os"
	"time"
	"unicode"
	"unicode/utf16"
	"unicode/utf8"

	"github.com/schollz/progressbar/v3"
	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/millrace-broker/millrace/cmd/millrace/internal/cli"
)

// New returns the command with its subcommands.
func New() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "log",
		Short: "Examine and repair log files while no broker uses them",
		Long: `Examine and repair log files, written by Millrace or by Apache Kafka.

PATH is a log directory (an entry of log.dirs), one partition's directory in it, or one file.`,
	}
	cmd.AddCommand(listCommand(), dumpCommand(), verifyCommand(), repairCommand(), trimCommand())
	return cmd
}

// onPath makes cmd take one path and --json, and print through a buffer that no file's bytes can drive a terminal through.
func onPath(cmd *cobra.Command, run func(path string, out *cli.Output) error) *cobra.Command {
	out := cli.NewOutput(cmd)
	cmd.Args = cobra.ExactArgs(1)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		buffered := bufio.NewWriterSize(cmd.OutOrStdout(), 64<<10)
		cmd.SetOut(escaper{buffered})
		err := run(args[0], out)
		return cmp.Or(buffered.Flush(), err)
	}
	return cmd
}

// escaper writes control and invisible characters as \uXXXX, which means the same inside a JSON string.
type escaper struct{ w io.Writer }

func (e escaper) Write(p []byte) (int, error) {
	safe := make([]byte, 0, len(p))
	for _, r := range string(p) {
		if r == '\n' || unicode.IsGraphic(r) {
			safe = utf8.AppendRune(safe, r)
			continue
		}
		for _, unit := range utf16.AppendRune(nil, r) {
			safe = fmt.Appendf(safe, `\u%04x`, unit)
		}
	}
	if _, err := e.w.Write(safe); err != nil {
		return 0, err
	}
	return len(p), nil
}

func isTerminal(w io.Writer) bool {
	f, ok := w.(*os.File)
	return ok && term.IsTerminal(int(f.Fd()))
}

// progress draws a bar on standard error, if that is a terminal. Failing to draw it is no reason to stop.
type progress struct {
	cmd *cobra.Command
	bar *progressbar.ProgressBar
}

func (p *progress) update(doneBytes, totalBytes int64) {
	if p.bar == nil {
		if totalBytes == 0 || !isTerminal(p.cmd.ErrOrStderr()) {
			return
		}
		p.bar = progressbar.NewOptions64(totalBytes, progressbar.OptionSetWriter(p.cmd.ErrOrStderr()),
			progressbar.OptionSetDescription(p.cmd.Name()), progressbar.OptionShowBytes(true), progressbar.OptionUseIECUnits(true),
			progressbar.OptionThrottle(100*time.Millisecond), progressbar.OptionClearOnFinish())
	}
	_ = p.bar.Set64(doneBytes)
}

func (p *progress) clear() {
	if p.bar != nil {
		_ = p.bar.Finish()
	}
}

func formatTime(ms int64) string {
	if ms < 0 {
		return "-"
	}
	return time.UnixMilli(ms).UTC().Format("2006-01-02T15:04:05.000Z")
}

func formatBytes(n int64) string {
	if n < 1024 {
		return fmt.Sprint(n, " B")
	}
	size, unit := float64(n)/1024, 0
	for ; size >= 1024; unit++ {
		size /= 1024
	}
	return fmt.Sprintf("%.1f %ciB", size, "KMGTPE"[unit])
}

func count[T int | int64](n T, one, many string) string {
	if n == 1 {
		return "1 " + one
	}
	return fmt.Sprint(n, " ", many)
}
