package recordcmd

import (
	"bufio"
	"bytes"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/millrace-broker/millrace/cmd/millrace/internal/cli"
)

// printer writes records to standard output.
type printer struct {
	out                     *cli.Output
	show                    []string
	delimiter, keySeparator separator
	null                    string

	w        *bufio.Writer
	terminal bool
	line     []byte
}

func (p *printer) addFlags(cmd *cobra.Command) {
	p.out, p.delimiter.bytes = cli.NewOutput(cmd), []byte("\n")
	flags := cmd.Flags()
	flags.StringSliceVar(&p.show, "show", nil, "put these `fields` first, each followed by a tab: partition, offset, time, headers, key")
	cli.Suggest(cmd, "show", fields()...)
	flags.Var(&p.keySeparator, "key-separator", "put the key and this before the value")
	flags.Var(&p.delimiter, "delimiter", `what follows each record (default \n)`)
	flags.StringVar(&p.null, "null", "null", "the `text` that stands for null")
}

func fields() []string { return []string{"partition", "offset", "time", "headers", "key"} }

func (p *printer) prepare(cmd *cobra.Command) error {
	for i, field := range p.show {
		p.show[i] = strings.ToLower(strings.TrimSpace(field))
		if !slices.Contains(fields(), p.show[i]) {
			return cli.Usagef("--show has no field %q; choose from %s", field, strings.Join(fields(), ", "))
		}
	}
	for _, name := range []string{"show", "key-separator", "delimiter", "null"} {
		if p.out.JSON() && cmd.Flags().Changed(name) {
			return cli.Usagef("--%s does not go with --json, which prints everything", name)
		}
	}
	p.terminal, p.w = cli.IsTerminal(cmd.OutOrStdout()), bufio.NewWriterSize(cmd.OutOrStdout(), 64<<10)
	cmd.SetOut(p.w)
	return nil
}

func (p *printer) print(r *kgo.Record) error {
	if p.out.JSON() {
		return p.out.Print(toJSON(r), nil)
	}
	line := p.line[:0]
	for _, field := range p.show {
		line = append(p.appendField(line, field, r), '\t')
	}
	if p.keySeparator.given {
		line = append(p.appendData(line, r.Key), p.keySeparator.bytes...)
	}
	p.line = append(p.appendData(line, r.Value), p.delimiter.bytes...)
	_, err := p.w.Write(p.line)
	return err
}

func (p *printer) flush() error { return p.w.Flush() }

func (p *printer) appendField(line []byte, field string, r *kgo.Record) []byte {
	switch field {
	case "partition":
		return strconv.AppendInt(line, int64(r.Partition), 10)
	case "offset":
		return strconv.AppendInt(line, r.Offset, 10)
	case "time":
		return append(line, cli.Time(r.Timestamp.UnixMilli())...)
	case "key":
		return p.appendData(line, r.Key)
	}
	for i, h := range r.Headers {
		if i > 0 {
			line = append(line, ',')
		}
		line = p.appendData(append(p.appendData(line, append([]byte{}, h.Key...)), '='), h.Value)
	}
	return line
}

func (p *printer) appendData(line, data []byte) []byte {
	switch {
	case data == nil:
		return append(line, p.null...)
	case !p.terminal:
		return append(line, data...)
	}
	for part := range bytes.SplitSeq(data, []byte("\t")) { // a tab does no harm
		line = append(append(line, cli.Escape(string(part))...), '\t')
	}
	return line[:len(line)-1]
}
