package cli

import (
	"fmt"
	"io"
	"os"
	"unicode"
	"unicode/utf16"
	"unicode/utf8"

	"golang.org/x/term"
)

// Escape returns text on one line that is safe to print on a terminal. Control and invisible characters become \uXXXX,
// which means the same inside a JSON string, and bytes that are not UTF-8 become \xXX.
func Escape(text string) string { return string(appendEscaped(nil, []byte(text), false)) }

// Escaping returns a writer that does what [Escape] does, but lets line feeds through. Each Write takes whole characters.
func Escaping(w io.Writer) io.Writer { return escaper{w} }

type escaper struct{ w io.Writer }

func (e escaper) Write(p []byte) (int, error) {
	if _, err := e.w.Write(appendEscaped(make([]byte, 0, len(p)), p, true)); err != nil {
		return 0, err
	}
	return len(p), nil
}

func appendEscaped(safe, text []byte, keepLines bool) []byte {
	for len(text) > 0 {
		r, width := utf8.DecodeRune(text)
		switch {
		case r == utf8.RuneError && width == 1:
			safe = fmt.Appendf(safe, `\x%02x`, text[0])
		case unicode.IsGraphic(r), r == '\n' && keepLines:
			safe = append(safe, text[:width]...)
		default:
			for _, unit := range utf16.AppendRune(nil, r) {
				safe = fmt.Appendf(safe, `\u%04x`, unit)
			}
		}
		text = text[width:]
	}
	return safe
}

// IsTerminal reports whether stream, a reader or a writer, is a terminal.
func IsTerminal(stream any) bool {
	f, ok := stream.(*os.File)
	return ok && term.IsTerminal(int(f.Fd()))
}
