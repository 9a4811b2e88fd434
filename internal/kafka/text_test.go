package kafka

import (
	"strings"
	"testing"
	"unicode/utf8"
)

// The results are those of Java 17's new String(bytes, UTF_8), with ? for U+FFFD.
func TestTextReplacesAsJavaDoes(t *testing.T) {
	for raw, want := range map[string]string{
		"größe": "größe", "\uFFFD": "?", "\xc2A": "?A", "\x80\x80": "??", "\xc0\x80": "??", "\xe0\x80": "??",
		"\xe2\x80": "?", "\xf0\x90\x80A": "?A", "\xf4\x90\x80": "???", "\xed\xa0\x80": "?", "\xed\xa0A": "?A",
	} {
		if got, fits := Text(raw); !fits || got != strings.ReplaceAll(want, "?", "\uFFFD") {
			t.Errorf("%q: got %q, want %q", raw, got, want)
		}
	}
}

func FuzzText(f *testing.F) {
	f.Add("a\xed\xa0\xf0\x90")
	f.Add(strings.Repeat("\xff", 11_000))
	f.Fuzz(func(t *testing.T, raw string) {
		text, fits := Text(raw)
		if fits != utf8.ValidString(text) || (utf8.ValidString(raw) || !fits) && text != raw {
			t.Errorf("%q became %q, %v", raw, text, fits)
		}
	})
}
