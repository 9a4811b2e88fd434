package config

import (
	"errors"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"
)

// InvalidError reports a setting that cannot be used.
type InvalidError struct {
	Key    string
	Value  string // as it may be shown: quoted and cut short, or empty for a secret or a value that was not given
	Origin string // a file and line, an environment variable or what the overrides are called; empty for a topic setting or a default
	Reason string // what is wrong, and what to change
}

func (e *InvalidError) Error() string {
	subject := printable(e.Key)
	if e.Value != "" {
		subject += "=" + e.Value
	}
	if e.Origin != "" {
		subject = e.Origin + ": " + subject
	}
	return subject + ": " + e.Reason
}

// given is the text that a user gave for a key.
type given struct {
	text   string
	origin string
	// reference is what the user wrote, if a config provider then supplied the text. Only it may be shown.
	reference string
}

func (g given) invalid(key, reason string) *InvalidError {
	err := &InvalidError{Key: key, Origin: g.origin, Reason: reason}
	switch {
	case isSecret(key):
	case strings.Contains(g.text, "=") && isSecret(g.text): // a stray backslash has joined the next line to this one
	case g.reference != "":
		err.Value = quote(g.reference)
	default:
		err.Value = quote(g.text)
	}
	return err
}

// read parses g as a value of d, which the user spelled as key.
func (d *definition) read(key string, g given) (any, error) {
	value, err := d.parse(g.text)
	if err == nil {
		return value, nil
	}
	reason := "use " + d.accepts()
	if !errors.Is(err, errNotAccepted) {
		reason = err.Error() + "; " + reason
	}
	switch {
	case strings.Contains(g.text, "#"):
		reason += " (a comment needs a line of its own)"
	case strings.Contains(g.text, "_{"):
		reason += " (no command is run to fill in _{...})"
	case strings.HasPrefix(g.text, `"`), strings.HasPrefix(g.text, "'"):
		reason += " (without quotation marks)"
	}
	return nil, g.invalid(key, reason)
}

func isSecret(key string) bool {
	key = strings.ToLower(key)
	return strings.Contains(key, "password") || strings.Contains(key, "secret") || strings.Contains(key, "credential") ||
		strings.Contains(key, "jaas") || strings.HasSuffix(key, ".key")
}

// maxShownBytes bounds the user's text in a message, which may travel in a protocol string.
const maxShownBytes = 200

func quote(text string) string {
	if len(text) <= maxShownBytes {
		return strconv.Quote(text)
	}
	return strconv.Quote(strings.ToValidUTF8(text[:maxShownBytes], "")) + "..."
}

// printable returns a name as it is, or quoted if it could disturb a terminal or a log.
func printable(name string) string {
	odd := func(r rune) bool { return !unicode.IsPrint(r) || r == utf8.RuneError }
	if name == "" || len(name) > maxShownBytes || strings.ContainsFunc(name, odd) {
		return quote(name)
	}
	return name
}
