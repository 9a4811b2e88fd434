package security

import (
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"
)

// mappingRules turn a distinguished name into a user name. The first that matches decides.
type mappingRules []mappingRule

// mappingRule is RULE:pattern/replacement/[LU] or, without a pattern, DEFAULT.
type mappingRule struct {
	pattern, whole *regexp.Regexp
	template       string // as Regexp.Expand takes it
	letterCase     string
}

func parseMappingRules(text string) (mappingRules, error) {
	var rules mappingRules
	for {
		text = strings.TrimLeft(text, ", \t\r\n")
		if text == "" {
			return rules, nil
		}
		rule, rest, err := parseMappingRule(text)
		text = strings.TrimSpace(rest)
		if err == nil && text != "" && text[0] != ',' {
			err = errors.New("only L, U or a comma may follow it")
		}
		if err != nil {
			return nil, fmt.Errorf("ssl.principal.mapping.rules: rule %d: %w", len(rules)+1, err)
		}
		rules = append(rules, rule)
	}
}

func parseMappingRule(text string) (rule mappingRule, rest string, err error) {
	if rest, ok := strings.CutPrefix(text, "DEFAULT"); ok {
		return rule, rest, nil
	}
	rest, isRule := strings.CutPrefix(text, "RULE:")
	pattern, rest, _ := cutAtSlash(rest)
	replacement, rest, closed := cutAtSlash(rest)
	if !isRule || !closed {
		return rule, "", errors.New("write it as DEFAULT or RULE:pattern/replacement/")
	}
	if strings.HasPrefix(rest, "L") || strings.HasPrefix(rest, "U") {
		rule.letterCase, rest = rest[:1], rest[1:]
	}
	if rule.pattern, err = compilePattern(pattern); err == nil {
		rule.whole, err = compilePattern("^(?:" + pattern + ")$")
	}
	if err != nil {
		return rule, "", err
	}
	rule.template = expandTemplate(replacement, rule.pattern.NumSubexp())
	return rule, rest, nil
}

func compilePattern(pattern string) (*regexp.Regexp, error) {
	compiled, err := regexp.Compile(pattern)
	if err != nil {
		return nil, fmt.Errorf("%w; patterns have RE2's syntax, without look-around or back-references", err)
	}
	return compiled, nil
}

// changeCase applies a rule's L or U.
func changeCase(user, letterCase string) string {
	switch letterCase {
	case "L":
		return strings.ToLower(user)
	case "U":
		return strings.ToUpper(user)
	}
	return user
}

func cutAtSlash(text string) (before, after string, found bool) {
	for i := 0; i < len(text); i++ {
		switch text[i] {
		case '\\':
			i++
		case '/':
			return text[:i], text[i+1:], true
		}
	}
	return text, "", false
}

var replacementPart = regexp.MustCompile(`(?s)\\.|\$\{\w+\}|\$\d*`)

// expandTemplate rewrites a replacement from Java's syntax. There, $12 is group
// 1 and a 2 unless there are twelve groups, and in Kafka a group that does not exist is plain text.
func expandTemplate(replacement string, groups int) string {
	return replacementPart.ReplaceAllStringFunc(replacement, func(part string) string {
		if part[0] == '\\' {
			return strings.ReplaceAll(part[1:], "$", "$$")
		}
		if strings.HasPrefix(part, "${") {
			return part
		}
		for end := len(part); end > 1; end-- {
			if group, err := strconv.Atoi(part[1:end]); err == nil && group <= groups {
				return fmt.Sprintf("${%d}%s", group, part[end:])
			}
		}
		return "$" + part
	})
}

func (rules mappingRules) apply(name string) (string, error) {
	for _, rule := range rules {
		if rule.pattern == nil {
			return name, nil
		}
		if !rule.whole.MatchString(name) {
			continue
		}
		return changeCase(rule.pattern.ReplaceAllString(name, rule.template), rule.letterCase), nil
	}
	return "", fmt.Errorf("none of ssl.principal.mapping.rules matches %q", name)
}
