package serve

import (
	"errors"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/millrace-broker/millrace/internal/kafka"
)

func TestFormsOfTheLog(t *testing.T) {
	const (
		text = `level=INFO msg="a\nb" partition=t-3 took=1.5s error=bad isr="[1 2]"` + "\n"
		json = `{"level":"INFO","msg":"a\nb","partition":"t-3","took":"1.5s","error":"bad","isr":[1,2]}` + "\n"
	)
	clock := regexp.MustCompile(`time=\S+ |"time":"[^"]+",`)
	for _, tc := range []struct {
		flags         logFlags
		format, level string // in the environment
		want          string
	}{
		{want: text},
		{flags: logFlags{format: "json"}, want: json},
		{format: " JSON\r", want: json},
		{flags: logFlags{format: "text"}, format: "json", want: text},
		{level: "WARN"},
		{format: "xml", want: `MILLRACE_LOG_FORMAT "xml": use text or json`},
	} {
		t.Setenv("MILLRACE_LOG_FORMAT", tc.format)
		t.Setenv("MILLRACE_LOG_LEVEL", tc.level)
		var out strings.Builder
		if newLogger, err := tc.flags.parse(); err != nil {
			out.WriteString(err.Error())
		} else {
			newLogger(&out).Info("a\nb", "partition", kafka.Partition{Topic: "t", Index: 3}, "took", 1500*time.Millisecond, "error", errors.New("bad"), "isr", []int32{1, 2})
		}
		if got := clock.ReplaceAllString(out.String(), ""); got != tc.want {
			t.Errorf("%+v: got %s", tc, got)
		}
	}
}
