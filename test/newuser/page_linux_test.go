//go:build integration

package newuser

import (
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/millrace-broker/millrace/test/internal/harness"
)

// A step is one thing that a page has its reader do. Pages are read thus:
//
//   - In an sh block each line is a command, which must succeed.
//   - In a console block a command follows "$ ", and must print the lines below it. There "..." stands for anything.
//   - A go or properties block is a file, which its first line names in a comment.
//   - A line of prose that begins with stopPhrase stops the brokers.
//
// Any other kind of block fails the test, so that none can go untried.
type step struct {
	command    string
	output     *string // nil if the page shows none
	file, text string
	stop       bool
}

const stopPhrase = "Stop the brokers? with Ctrl-C"

// A section is the steps under one heading.
type section struct {
	heading string
	steps   []step
}

var (
	pagePart = regexp.MustCompile("(?m)^#+ (.+)$|^ *```(.*)\n((?s:.*?))^ *```$|^" + stopPhrase)
	fileName = regexp.MustCompile(`^(?://|#) (\w+\.\w+)\n`)
)

// readPage returns the sections that have steps.
func readPage(t *testing.T, path string) (sections []section) {
	t.Helper()
	text, err := os.ReadFile(path)
	harness.Check(t, err)
	heading := ""
	for _, part := range pagePart.FindAllStringSubmatch(string(text), -1) {
		steps := []step{{stop: true}}
		if part[1] != "" {
			heading = part[1]
			continue
		} else if !strings.HasPrefix(part[0], "Stop") {
			steps = readBlock(t, part[2], part[3])
		}
		if len(sections) == 0 || sections[len(sections)-1].heading != heading {
			sections = append(sections, section{heading: heading})
		}
		last := &sections[len(sections)-1]
		last.steps = append(last.steps, steps...)
	}
	if len(sections) == 0 {
		t.Fatalf("%s has no commands", path)
	}
	return sections
}

func readBlock(t *testing.T, language, body string) (steps []step) {
	t.Helper()
	switch name := fileName.FindStringSubmatch(body); {
	case (language == "go" || language == "properties") && name != nil:
		return []step{{file: name[1], text: body}}
	case language == "sh":
		for line := range strings.Lines(body) {
			steps = append(steps, step{command: strings.TrimSpace(line)})
		}
	case language == "console" && strings.HasPrefix(body, "$ "):
		for line := range strings.Lines(body) {
			if command, ok := strings.CutPrefix(line, "$ "); ok {
				steps = append(steps, step{command: strings.TrimSpace(command), output: new("")})
			} else {
				*steps[len(steps)-1].output += line
			}
		}
	default:
		t.Fatalf("the test cannot run this %q block:\n%s", language, body)
	}
	return steps
}

// shows reports whether output is what the page shows for the step.
func (s step) shows(output string) bool {
	if s.output == nil {
		return true
	}
	pattern := strings.ReplaceAll(regexp.QuoteMeta(*s.output), `\.\.\.`, `(?s:.*)`)
	return regexp.MustCompile(`^` + pattern + `$`).MatchString(output)
}
