package kafka

import (
	"regexp"
	"runtime"
	"strings"
	"testing"
)

func TestAPatternMatchesWholeNames(t *testing.T) {
	for _, c := range []struct {
		pattern, name string
		want          bool
	}{
		{"pay.*", "payments", true},
		{"pay", "payments", false},
		{"ments", "payments", false},
		{"pay|payments", "payments", true},
		{"p.*?", "payments", true},
		{`\Qa.b`, "a.b", true},
		{"(?i)PAY", "pay", true},
		{"pay", "pay\n", false},
		{`[\w.-]{1,249}`, "pay", true},
	} {
		pattern, err := CompilePattern(c.pattern)
		if err != nil || pattern.Matches(c.name) != c.want {
			t.Errorf("%q on %q: want %t; error %v", c.pattern, c.name, c.want, err)
		}
	}
}

func TestMalformedAndCostlyPatternsAreRefused(t *testing.T) {
	for _, text := range []string{
		"(", "a)(b", "(?=a)", strings.Repeat("a", maxPatternLength+1), strings.Repeat("a{1000}", 5), `\pL{1000}`, "(abcde){1000}",
	} {
		if _, err := CompilePattern(text); err == nil {
			t.Errorf("%.30q is accepted", text)
		}
	}
}

func TestPatternsStayWithinTheirMemory(t *testing.T) {
	name := strings.Repeat("a", 1000)
	for _, text := range []string{
		strings.Repeat(`\pL`, 1365), "^" + strings.Repeat(`\pL`, 170) + "$", `^\pL{170}$`, "(?i)[" + strings.Repeat(`\pL`, 1363) + "]",
		strings.Repeat("(a?)", 1024), "(a?){1000}", "((a?)(a?)){500}",
	} {
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		if pattern, err := CompilePattern(text); err == nil {
			pattern.Matches(name)
		}
		runtime.ReadMemStats(&after)
		if used := after.TotalAlloc - before.TotalAlloc; used > uint64(PatternBytes(text)) {
			t.Errorf("%.30q takes %d bytes", text, used)
		}
	}
}

func FuzzPattern(f *testing.F) {
	f.Add("pay|pay.*?", "payments")
	f.Add(`^(a{2,3}){4}\b`, "aaaaaaaa")
	f.Fuzz(func(t *testing.T, text, name string) {
		pattern, err := CompilePattern(text)
		if err != nil {
			return
		}
		if anchored, err := regexp.Compile(`^(?:` + text + `)$`); err == nil && anchored.MatchString(name) != pattern.Matches(name) {
			t.Errorf("%q on %q: %t", text, name, pattern.Matches(name))
		}
	})
}
