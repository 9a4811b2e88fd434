package recordcmd

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"slices"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/google/go-cmp/cmp"
	"github.com/twmb/franz-go/pkg/kgo"
)

func values(in input, r io.Reader) (got []string, err error) {
	for e, err := range in.entries(r, 1<<20) {
		if err != nil {
			return got, err
		}
		got = append(got, string(e.Value))
	}
	return got, nil
}

func TestTextAsPeopleSaveIt(t *testing.T) {
	want := []string{"é", "", " b "}
	for name, text := range map[string]string{
		"clean":            "é\n\n b \n",
		"no final newline": "é\n\n b ",
		"CRLF":             "é\r\n\r\n b \r\n",
		"CR":               "é\r\r b \r",
		"mark":             "\ufeffé\r\n\n b ",
		"UTF-16LE":         "\xff\xfe\xe9\x00\r\x00\n\x00\n\x00 \x00b\x00 \x00",
		"UTF-16BE":         "\xfe\xff\x00\xe9\x00\n\x00\n\x00 \x00b\x00 \x00\n",
	} {
		for _, r := range []io.Reader{strings.NewReader(text), iotest.OneByteReader(strings.NewReader(text))} {
			if got, err := values(input{}, r); err != nil || !slices.Equal(got, want) {
				t.Errorf("%s: got %q, %v", name, got, err)
			}
		}
	}
}

func TestLongLines(t *testing.T) {
	long := strings.Repeat("x", 1_000_000)
	got, err := values(input{}, strings.NewReader(long+"\n"+long+long+"\nlast"))
	if !slices.Equal(got, []string{long}) || err == nil || !strings.Contains(err.Error(), "max.message.bytes") {
		t.Errorf("got %d lines and %v", len(got), err)
	}
}

func TestFailedReadGivesNoHalfRecord(t *testing.T) {
	for in, want := range map[*input][]string{{}: {"one"}, {whole: true}: nil} {
		got, err := values(*in, io.MultiReader(strings.NewReader("one\ntw"), iotest.ErrReader(io.ErrNoProgress)))
		if !slices.Equal(got, want) || !errors.Is(err, io.ErrNoProgress) {
			t.Errorf("got %q, %v", got, err)
		}
	}
}

func FuzzInput(f *testing.F) {
	f.Add([]byte("a\r\nb\r\r\n\nc"), `\r\n`)
	f.Add([]byte("\xff\xfea\x00"), `\0`)
	f.Add([]byte(`{"value":{"base64":""},"headers":[{}]}`), `\x1`)
	f.Fuzz(func(t *testing.T, data []byte, flag string) {
		lines, err := values(input{}, iotest.OneByteReader(bytes.NewReader(data)))
		plain := strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(string(data))
		if err == nil && len(data) > 0 && data[0] < 0xef && strings.Join(lines, "\n") != strings.TrimSuffix(plain, "\n") {
			t.Errorf("the lines are %q", lines)
		}
		if _, err := values(input{fromJSON: true}, bytes.NewReader(data)); err != nil && err.Error() == "" {
			t.Error("an error without words")
		}
		var in input
		if in.delimiter.Set(flag) != nil || in.delimiter.bytes == nil {
			return
		}
		records, err := values(in, bytes.NewReader(data))
		end := string(in.delimiter.bytes)
		if joined := strings.Join(records, end); err == nil && joined != string(data) && joined+end != string(data) {
			t.Errorf("the records are %q", records)
		}
	})
}

func FuzzJSONKeepsEveryByte(f *testing.F) {
	f.Add([]byte(""), []byte("\xff\x00"), "<h>", true)
	f.Add([]byte("\u2028\ufffd"), []byte(""), "\xff", false)
	f.Fuzz(func(t *testing.T, key, value []byte, header string, tombstone bool) {
		want := &kgo.Record{Key: key, Value: value, Headers: []kgo.RecordHeader{{Key: header, Value: key}}}
		if tombstone {
			want.Value = nil
		}
		line, err := json.Marshal(toJSON(want))
		got := new(kgo.Record)
		if err := errors.Join(err, parseJSON(line, got)); err != nil {
			t.Fatal(err)
		}
		if diff := cmp.Diff(toJSON(want), toJSON(got)); diff != "" {
			t.Error(diff)
		}
	})
}

func TestJSONWithoutATimeIsNotOf1970(t *testing.T) {
	for text, timed := range map[string]bool{`{"value":""}`: false, `{"value":"","timestampMs":null}`: false, `{"value":"","timestampMs":0}`: true} {
		var r kgo.Record
		if err := parseJSON([]byte(text), &r); err != nil || r.Timestamp.IsZero() == timed {
			t.Errorf("%s has the time %v, %v", text, r.Timestamp, err)
		}
	}
}
