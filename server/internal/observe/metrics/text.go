package metrics

import (
	"bufio"
	"crypto/sha256"
	"fmt"
	"math"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/millrace-broker/millrace/server/internal/observe/web"
	"github.com/millrace-broker/millrace/server/internal/stats"
)

const (
	// maxLabelBytes bounds a label's value. A topic's name is never longer, but a group's may be.
	maxLabelBytes = 255
	// digestBytes is the length of what ends a stand-in: a tilde and 16 hexadecimal digits.
	digestBytes = 17
)

// labels is the text between a series's braces.
type labels string

// with adds a label. Distinct values stay distinct, as Prometheus refuses a series that is written twice.
func (l labels) with(name, value string) labels {
	if !isPlain(value) {
		if needsStandIn(value) {
			value = standIn(value)
		}
		value = strings.ReplaceAll(strings.ReplaceAll(value, `\`, `\\`), `"`, `\"`)
	}
	comma := ","
	if l == "" {
		comma = ""
	}
	return labels(string(l) + comma + name + `="` + value + `"`)
}

// isPlain is a quick test for the values, nearly all, that are written as they are.
func isPlain(value string) bool {
	for i := range len(value) {
		if c := value[i]; c < ' ' || c >= '~' || c == '"' || c == '\\' {
			return false
		}
	}
	return len(value) <= maxLabelBytes
}

func label(name, value string) labels { return labels("").with(name, value) }

// needsStandIn is true also of a value that could pass for the stand-in of another.
func needsStandIn(value string) bool {
	if at := len(value) - digestBytes; at >= 0 && value[at] == '~' && strings.Trim(value[at+1:], "0123456789abcdef") == "" {
		return true
	}
	return len(value) > maxLabelBytes || !utf8.ValidString(value) || strings.ContainsFunc(value, unicode.IsControl)
}

// standIn returns the start of a value with ? for what cannot be shown, and a digest of all of it.
func standIn(value string) string {
	shown := strings.Map(func(r rune) rune {
		if r == utf8.RuneError || unicode.IsControl(r) {
			return '?'
		}
		return r
	}, value[:min(len(value), maxLabelBytes-digestBytes)])
	digest := sha256.Sum256([]byte(value))
	return fmt.Sprintf("%s~%x", shown, digest[:digestBytes/2])
}

// page writes Prometheus's text format, version 0.0.4.
type page struct {
	out    *bufio.Writer // whose error sticks, and is that of a client who has left
	caller web.Caller
	// maxSeries is the most series in a family that is limited. dropped counts those beyond.
	maxSeries, dropped int
}

// family is a metric whose series are being written. It ends where the next begins.
type family struct {
	*page
	name string
	room int
}

func (p *page) begin(kind, name, help string) *family {
	fmt.Fprintf(p.out, "# HELP %s %s\n# TYPE %s %s\n", name, help, name, kind)
	return &family{page: p, name: name, room: math.MaxInt}
}

func (p *page) gauge(name, help string) *family     { return p.begin("gauge", name, help) }
func (p *page) counter(name, help string) *family   { return p.begin("counter", name, help) }
func (p *page) histogram(name, help string) *family { return p.begin("histogram", name, help) }

// limited holds the series from here on to maxSeries. It is for those that clients can multiply.
func (f *family) limited() *family {
	f.room = f.maxSeries
	return f
}

// is writes the series without labels.
func (f *family) is(value int64) { f.add("", value) }

func (f *family) add(l labels, value int64) {
	f.room--
	if f.room < 0 {
		f.dropped++
		return
	}
	f.end(strconv.AppendInt(f.start("", l), value, 10))
}

func (f *family) addSeconds(l labels, seconds float64) {
	f.room--
	if f.room < 0 {
		f.dropped++
		return
	}
	f.end(strconv.AppendFloat(f.start("", l), seconds, 'f', -1, 64))
}

func (f *family) addDistribution(l labels, d stats.Distribution) {
	var count uint64
	for i, n := range d.Counts {
		bound := "+Inf"
		if i < len(stats.Bounds) {
			bound = strconv.FormatFloat(stats.Bounds[i].Seconds(), 'g', -1, 64)
		}
		count += n
		f.end(strconv.AppendUint(f.start("_bucket", l.with("le", bound)), count, 10))
	}
	f.end(strconv.AppendFloat(f.start("_sum", l), d.Seconds, 'f', -1, 64))
	f.end(strconv.AppendUint(f.start("_count", l), count, 10))
}

// start returns a line up to its value.
func (f *family) start(suffix string, l labels) []byte {
	line := append(append(f.out.AvailableBuffer(), f.name...), suffix...)
	if l != "" {
		line = append(append(append(line, '{'), l...), '}')
	}
	return append(line, ' ')
}

func (f *family) end(line []byte) { _, _ = f.out.Write(append(line, '\n')) }

func oneIf(condition bool) int64 {
	if condition {
		return 1
	}
	return 0
}
