package cli_test

import (
	"strings"
	"testing"
	"unicode"
	"unicode/utf8"

	"github.com/millrace-broker/millrace/cmd/millrace/internal/cli"
)

func TestCellsCannotBreakATable(t *testing.T) {
	var got strings.Builder
	table := cli.NewTable(&got, "NAME", "SIZE")
	table.Row("a\tb\n\xff", 1)
	table.Row("", "é")
	const want = `NAME                SIZE
a\u0009b\u000a\xff  1
-                   é
`
	if err := table.Flush(); err != nil || got.String() != want {
		t.Errorf("got %v and\n%s", err, &got)
	}
}

func FuzzEscape(f *testing.F) {
	f.Add("\x1b[2J\u009b\u202e\U000e0001\xc2")
	f.Fuzz(func(t *testing.T, text string) {
		got := cli.Escape(text)
		if !utf8.ValidString(got) || strings.ContainsFunc(got, func(r rune) bool { return !unicode.IsGraphic(r) }) || cli.Escape(got) != got {
			t.Errorf("%q becomes %q", text, got)
		}
	})
}
