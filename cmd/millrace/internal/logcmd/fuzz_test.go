package logcmd

import (
	"strconv"
	"testing"

	"github.com/millrace-broker/millrace/cmd/millrace/internal/cli"
)

func FuzzBounds(f *testing.F) {
	for _, text := range []string{"-1", "42", "2025-03-01", "2025-03-01t12:00:00z"} {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if offset, err := parseOffset(text); err == nil && offset < 0 {
			t.Errorf("%q is read as offset %d", text, offset)
		}
		if ms, err := cli.ParseTime(text); err == nil {
			if again, err := cli.ParseTime(strconv.FormatInt(ms, 10)); err != nil || again != ms {
				t.Errorf("%q is read as %d, and that as %d, %v", text, ms, again, err)
			}
		}
	})
}
