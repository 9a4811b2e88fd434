package security

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"
)

func parseJAASFile(text string) (map[string][]loginModule, error) {
	text = strings.NewReplacer("\r\n", "\n", "\r", "\n", "\ufeff", "").Replace(text)
	p := &jaasParser{rest: text, line: 1, inFile: true}
	sections := map[string][]loginModule{}
	for p.more() {
		name := p.word("the name of a section")
		if _, repeated := sections[name]; repeated {
			p.fail("a section's name is used twice")
		}
		p.expect("{")
		var modules []loginModule
		for p.err == nil && !p.accept("}") {
			modules = append(modules, p.module())
		}
		p.accept(";")
		sections[name] = modules
	}
	return sections, p.err
}

// parseJAASModules reads the value of sasl.jaas.config: a section without its name and braces.
func parseJAASModules(text string) ([]loginModule, error) {
	p := &jaasParser{rest: text, line: 1}
	var modules []loginModule
	for p.more() {
		modules = append(modules, p.module())
	}
	return modules, p.err
}

// jaasParser keeps its first error, which says where and never what: any word may be a password.
type jaasParser struct {
	rest   string
	line   int
	inFile bool
	err    error
}

func (p *jaasParser) fail(reason string) {
	if p.err == nil && p.inFile {
		p.err = fmt.Errorf("line %d: %s", p.line, reason)
	} else if p.err == nil {
		p.err = errors.New(reason)
	}
	p.rest = ""
}

func (p *jaasParser) module() loginModule {
	m := loginModule{class: p.word("the class of a login module"), options: map[string]string{}}
	flag := strings.ToLower(p.word("required, after the class"))
	if !slices.Contains([]string{"required", "requisite", "sufficient", "optional"}, flag) {
		p.fail("expected required, after the class")
	}
	for p.err == nil && !p.accept(";") {
		key := p.word("an option or a semicolon")
		p.expect("=")
		m.options[key] = p.word("the value of an option")
		if p.inFile && strings.Contains(m.options[key], "${") {
			p.fail("a value refers to a Java system property with ${...}; write the value itself")
		}
	}
	return m
}

func (p *jaasParser) advance(n int) {
	p.line += strings.Count(p.rest[:n], "\n")
	p.rest = p.rest[n:]
}

// more skips blanks and comments, and reports whether anything is left.
func (p *jaasParser) more() bool {
	for p.rest != "" {
		switch r, width := utf8.DecodeRuneInString(p.rest); {
		case isBlank(r):
			p.advance(width)
		case strings.HasPrefix(p.rest, "/*"):
			end := strings.Index(p.rest[2:], "*/")
			if end < 0 {
				p.fail("a comment is not closed")
				return false
			}
			p.advance(end + len("/**/"))
		case strings.HasPrefix(p.rest, "//"), p.rest[0] == '#':
			line, _, _ := strings.Cut(p.rest, "\n")
			p.advance(len(line))
		default:
			return true
		}
	}
	return false
}

func (p *jaasParser) accept(mark string) (found bool) {
	if p.more() {
		p.rest, found = strings.CutPrefix(p.rest, mark)
	}
	return found
}

func (p *jaasParser) expect(mark string) {
	if !p.accept(mark) {
		p.fail("expected " + mark)
	}
}

func (p *jaasParser) word(expected string) string {
	if p.more() && (p.rest[0] == '"' || p.rest[0] == '\'') {
		return p.quoted()
	}
	end := strings.IndexFunc(p.rest, func(r rune) bool { return isBlank(r) || strings.ContainsRune(`{};="'/`, r) })
	if end < 0 {
		end = len(p.rest)
	}
	word := p.rest[:end]
	p.advance(end)
	if word == "" {
		p.fail("expected " + expected)
	} else if strings.ContainsAny(word, "“”‘’") { // which would become part of a password
		p.fail("replace the curly quotation marks with straight ones")
	}
	return word
}

// quoted reads a string with the escapes of Java's StreamTokenizer.
func (p *jaasParser) quoted() string {
	var value []byte
	for i := 1; i < len(p.rest) && p.rest[i] != '\n'; i++ {
		switch c := p.rest[i]; {
		case c == p.rest[0]:
			p.advance(i + 1)
			return string(value)
		case c == '\\' && i+1 < len(p.rest):
			text, width := unescape(p.rest[i+1:])
			value, i = append(value, text...), i+width
		default:
			value = append(value, c)
		}
	}
	p.fail("a quotation mark is not closed")
	return ""
}

func isBlank(r rune) bool { return r <= ' ' || unicode.IsSpace(r) }

// unescape reads what follows a backslash.
func unescape(text string) (meaning string, width int) {
	for width = min(3, len(text)); width > 0; width-- {
		if code, err := strconv.ParseUint(text[:width], 8, 8); err == nil {
			return string(rune(code)), width
		}
	}
	if i := strings.IndexByte("abfnrtv", text[0]); i >= 0 {
		return "\a\b\f\n\r\t\v"[i : i+1], 1
	}
	return text[:1], 1
}
