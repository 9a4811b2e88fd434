package kafka

import (
	"math"
	"strings"
	"unicode/utf8"
)

// Text returns a string of the protocol as Kafka reads it, with U+FFFD for what is not UTF-8.
// If that outgrows a string, it returns s and false.
func Text(s string) (text string, fits bool) {
	if utf8.ValidString(s) {
		return s, true
	}
	var b strings.Builder
	for rest := s; rest != ""; {
		r, width := utf8.DecodeRuneInString(rest)
		if r == utf8.RuneError && width == 1 {
			width = malformedBytes(rest)
		}
		b.WriteRune(r)
		rest = rest[width:]
	}
	if b.Len() > math.MaxInt16 {
		return s, false
	}
	return b.String(), true
}

// malformedBytes returns how many bytes Java replaces by one U+FFFD: all of a sequence that is cut short, or of a surrogate.
func malformedBytes(s string) int {
	const surrogateLead = 0xED
	n := 1
	if s[0] == surrogateLead {
		for n < min(len(s), 3) && !utf8.RuneStart(s[n]) {
			n++
		}
		return n
	}
	for n < len(s) && !utf8.FullRuneInString(s[:n+1]) {
		n++
	}
	return n
}
