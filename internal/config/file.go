package config

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"strconv"
	"strings"
	"unicode/utf16"
	"unicode/utf8"

	"github.com/magiconair/properties"
)

// maxFileBytes bounds a settings file, and a file that a config provider reads.
const maxFileBytes = 4 << 20

// property is one key of a properties file, with the line on which it begins.
type property struct {
	key, value string
	line       int
}

func readProperties(path string) ([]property, error) {
	text, err := readText(path)
	if err != nil {
		return nil, err
	}
	props, err := parseProperties(text)
	if err != nil {
		return nil, fmt.Errorf("%s:%w", printable(path), err)
	}
	return props, nil
}

func readText(path string) (string, error) {
	data, err := ReadAtMost(path, maxFileBytes+1)
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		err = pathErr.Err // it would repeat the path, unquoted
	}
	if err != nil {
		return "", fmt.Errorf("cannot read %s: %w", printable(path), err)
	}
	if len(data) > maxFileBytes {
		return "", fmt.Errorf("%s is larger than %d MiB; check that it is the right file", printable(path), maxFileBytes>>20)
	}
	text := DecodeText(data)
	if strings.ContainsRune(text, 0) {
		return "", fmt.Errorf("%s is not a text file; save it as UTF-8", printable(path))
	}
	return text, nil
}

// ReadAtMost returns the first limit bytes of a file, as a path that a user gives may name anything.
func ReadAtMost(path string, limit int64) ([]byte, error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	data, err := io.ReadAll(io.LimitReader(f, limit))
	return data, errors.Join(err, f.Close())
}

// DecodeText reads UTF-16 and UTF-8, with or without a byte order mark, and anything else as Latin-1.
func DecodeText(data []byte) string {
	if order := utf16Order(data); order != nil {
		units := make([]uint16, len(data)/2)
		for i := range units {
			units[i] = order.Uint16(data[2*i:])
		}
		return strings.TrimPrefix(string(utf16.Decode(units)), byteOrderMark)
	}
	data = bytes.TrimPrefix(data, []byte(byteOrderMark))
	if utf8.Valid(data) {
		return string(data)
	}
	runes := make([]rune, len(data))
	for i, c := range data {
		runes[i] = rune(c)
	}
	return string(runes)
}

const byteOrderMark = "\uFEFF"

// utf16Order recognizes UTF-16 by its mark, or by the zero byte of a first character in ASCII.
func utf16Order(data []byte) binary.ByteOrder {
	switch {
	case len(data) < 2:
		return nil
	case data[0] == 0xFF && data[1] == 0xFE, data[0] != 0 && data[1] == 0:
		return binary.LittleEndian
	case data[0] == 0xFE && data[1] == 0xFF, data[0] == 0 && data[1] != 0:
		return binary.BigEndian
	}
	return nil
}

// parseProperties reads Java's properties format. It joins continued lines itself, to know where each key is and to
// forgive spaces after the backslash. An error begins with the number of its line.
func parseProperties(text string) ([]property, error) {
	// A mark in the middle is left by joining files; Ctrl-Z ends the files of old editors.
	text = strings.NewReplacer("\r\n", "\n", "\r", "\n", byteOrderMark, "", "\x1a", "").Replace(text)
	lines := strings.Split(text, "\n")
	var props []property
	for i := 0; i < len(lines); i++ {
		first, line := i+1, strings.TrimSpace(lines[i])
		if line == "" || line[0] == '#' || line[0] == '!' {
			continue
		}
		var joined strings.Builder
		for isContinued(line) {
			joined.WriteString(line[:len(line)-1])
			line = ""
			if i+1 < len(lines) {
				i++
				line = strings.TrimSpace(lines[i])
			}
		}
		joined.WriteString(line)
		p, err := parseProperty(joined.String())
		if err != nil {
			return nil, fmt.Errorf("%d: %w", first, err)
		}
		p.line = first
		if p.key != "" {
			props = append(props, p)
		}
	}
	return props, nil
}

func isContinued(line string) bool { return (len(line)-len(strings.TrimRight(line, `\`)))%2 == 1 }

func parseProperty(line string) (property, error) {
	loader := properties.Loader{Encoding: properties.UTF8, DisableExpansion: true}
	parsed, err := loader.LoadBytes([]byte(joinSurrogates(line) + "\n"))
	if err != nil {
		// The library's message may quote the line, which may hold a secret.
		return property{}, errors.New(`the line is not key=value, or has a \u without four hex digits; write a backslash as \\`)
	}
	for key, value := range parsed.Map() {
		return property{key: strings.TrimSpace(key), value: strings.TrimSpace(value)}, nil
	}
	return property{}, nil
}

// joinSurrogates replaces each pair of escapes such as \uD83C\uDF0A with its character, which the library would lose.
func joinSurrogates(line string) string {
	const width = len(`\u0000`)
	unitAt := func(i int) rune {
		if i+width > len(line) || line[i:i+2] != `\u` {
			return 0
		}
		unit, _ := strconv.ParseUint(line[i+2:i+width], 16, 16)
		return rune(unit)
	}
	var out strings.Builder
	for i := 0; i < len(line); {
		step := 1
		if strings.HasPrefix(line[i:], `\\`) {
			step = 2
		}
		if r := utf16.DecodeRune(unitAt(i), unitAt(i+width)); r != utf8.RuneError {
			out.WriteRune(r)
			step = 2 * width
		} else {
			out.WriteString(line[i : i+step])
		}
		i += step
	}
	return out.String()
}
