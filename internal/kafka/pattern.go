package kafka

import (
	"fmt"
	"regexp"
	"regexp/syntax"
)

const (
	maxPatternLength = 4096
	// maxPatternSteps bounds the compiled program, which repeats can make a thousand times as long as the text.
	maxPatternSteps = 4096
	// runesPerStep weighs a large class, whose bounds the compiler may copy for each step.
	runesPerStep = 64
	// These are more than it takes to compile and run the longest program, and to parse each byte of the largest classes.
	programBytes, parsingBytes = 8 << 20, 24 << 10
)

// Pattern is a client's regular expression, in the syntax of RE2. It is safe for concurrent use.
type Pattern struct{ longest *regexp.Regexp }

// CompilePattern refuses an expression that is malformed, or that would take too much memory.
func CompilePattern(text string) (*Pattern, error) {
	if len(text) > maxPatternLength {
		return nil, fmt.Errorf("the regular expression is longer than %d bytes", maxPatternLength)
	}
	tree, err := syntax.Parse(text, syntax.Perl)
	if err != nil {
		return nil, err
	}
	if patternSteps(tree) > maxPatternSteps {
		return nil, fmt.Errorf("the regular expression has more than %d steps with its repeats written out", maxPatternSteps)
	}
	compiled, err := regexp.Compile(text)
	if err != nil {
		return nil, err
	}
	compiled.Longest()
	return &Pattern{compiled}, nil
}

// PatternBytes returns the memory to reserve for compiling and running an expression.
func PatternBytes(text string) int {
	if text == "" || len(text) > maxPatternLength {
		return 0
	}
	return programBytes + len(text)*parsingBytes
}

// Matches reports whether the pattern matches all of a name.
func (p *Pattern) Matches(name string) bool {
	at := p.longest.FindStringIndex(name)
	return at != nil && at[0] == 0 && at[1] == len(name)
}

// patternSteps cannot overflow: the parser allows no more than a thousand repeats, nested ones multiplied.
func patternSteps(tree *syntax.Regexp) int {
	steps := 1 + len(tree.Rune)/runesPerStep
	if tree.Op == syntax.OpLiteral {
		steps = len(tree.Rune)
	}
	for _, sub := range tree.Sub {
		steps += patternSteps(sub)
	}
	if tree.Op == syntax.OpRepeat {
		steps *= max(tree.Min, tree.Max, 1)
	}
	return steps
}
