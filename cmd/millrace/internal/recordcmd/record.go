// Package recordcmd is `millrace produce` and `millrace consume`.
package recordcmd

import (
	"errors"
	"strconv"
	"strings"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/millrace-broker/millrace/cmd/millrace/internal/cli"
)

// jsonRecord is a line that consume --json prints and produce --from-json reads.
type jsonRecord struct {
	Topic       string       `json:"topic"`
	Partition   int32        `json:"partition"`
	Offset      int64        `json:"offset"`
	TimestampMs int64        `json:"timestampMs"`
	Key         cli.Data     `json:"key"`
	Value       cli.Data     `json:"value"`
	Headers     []jsonHeader `json:"headers"`
}

type jsonHeader struct {
	Key   cli.Data `json:"key"`
	Value cli.Data `json:"value"`
}

func toJSON(r *kgo.Record) jsonRecord {
	headers := make([]jsonHeader, len(r.Headers))
	for i, h := range r.Headers {
		headers[i] = jsonHeader{append(cli.Data{}, h.Key...), h.Value}
	}
	return jsonRecord{r.Topic, r.Partition, r.Offset, r.Timestamp.UnixMilli(), r.Key, r.Value, headers}
}

// separator is a flag whose value may have escapes, as a tab or a NUL is hard or impossible to pass from a shell.
type separator struct {
	bytes []byte
	given bool
}

func (*separator) String() string { return "" }
func (*separator) Type() string   { return "text" }

func (s *separator) Set(text string) error {
	*s = separator{given: true}
	for {
		plain, _, escaped := strings.Cut(text, `\`)
		s.bytes = append(s.bytes, plain...)
		text = text[len(plain):]
		if !escaped {
			return nil
		}
		if rest, isZero := strings.CutPrefix(text, `\0`); isZero && strings.IndexAny(rest, "01234567") != 0 {
			text = `\x00` + rest
		}
		char, isRune, rest, err := strconv.UnquoteChar(text, 0)
		if err != nil {
			return errors.New(`a backslash must begin an escape such as \t, \n, \0, \x1f or \\`)
		}
		text = rest
		if isRune {
			s.bytes = append(s.bytes, string(char)...)
		} else {
			s.bytes = append(s.bytes, byte(char))
		}
	}
}
