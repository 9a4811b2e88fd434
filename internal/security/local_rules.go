package security

import (
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"

	"github.com/millrace-broker/millrace/internal/security/kerberos"
)

const localRulesKey = "sasl.kerberos.principal.to.local.rules"

// localRules turn a Kerberos principal into a user name. The first that matches decides.
type localRules []localRule

// localRule is RULE:[components:format](filter)s/pattern/replacement/g/L or, with only a realm, DEFAULT.
type localRule struct {
	realm string

	components      int
	format          string
	filter, pattern *regexp.Regexp // either may be nil
	template        string         // as Regexp.Expand takes it
	global          bool
	letterCase      string
}

var (
	localRuleSyntax = regexp.MustCompile(`^RULE:\[(\d{1,9}):([^\]]*)\](\([^)]*\))?(s/([^/]*)/([^/]*)/(g)?)?/?([LU])?$`)
	formatParameter = regexp.MustCompile(`\$\d*`)
)

func parseLocalRules(texts []string, defaultRealm string) (localRules, error) {
	rules := make(localRules, len(texts))
	for i, text := range texts {
		if text == "DEFAULT" {
			rules[i].realm = defaultRealm
		} else if err := rules[i].parse(text); err != nil {
			return nil, fmt.Errorf("%s: rule %d: %w", localRulesKey, i+1, err)
		}
	}
	return rules, nil
}

func (r *localRule) parse(text string) (err error) {
	parts := localRuleSyntax.FindStringSubmatch(text)
	if parts == nil {
		return errors.New("write it as DEFAULT or RULE:[n:format](regex)s/from/to/, with no comma inside")
	}
	r.components, _ = strconv.Atoi(parts[1]) // the syntax allows only numbers that fit
	r.format, r.global, r.letterCase = parts[2], parts[7] != "", parts[8]
	for _, parameter := range formatParameter.FindAllString(r.format, -1) {
		if n, err := strconv.Atoi(parameter[1:]); err != nil || n > r.components {
			return fmt.Errorf("its format has %.20q; use $0 to $%d", parameter, r.components)
		}
	}
	if filter := parts[3]; filter != "" {
		if r.filter, err = compilePattern("^" + filter + "$"); err != nil {
			return err
		}
	}
	if parts[4] != "" {
		if r.pattern, err = compilePattern(parts[5]); err != nil {
			return err
		}
		r.template = expandTemplate(parts[6], r.pattern.NumSubexp())
	}
	return nil
}

func (rules localRules) apply(name kerberos.Name) (string, error) {
	for _, rule := range rules {
		user, matches := rule.apply(name)
		if !matches {
			continue
		}
		if user == "" || strings.ContainsAny(user, "/@") {
			return "", fmt.Errorf("%s turns %.200q into %.200q, which is empty or has a / or an @", localRulesKey, name, user)
		}
		return user, nil
	}
	return "", fmt.Errorf("none of %s matches %.200q", localRulesKey, name)
}

func (r *localRule) apply(name kerberos.Name) (user string, matches bool) {
	if r.realm != "" {
		return name.Components[0], name.Realm == r.realm
	}
	if len(name.Components) != r.components {
		return "", false
	}
	values := append([]string{name.Realm}, name.Components...)
	user = formatParameter.ReplaceAllStringFunc(r.format, func(parameter string) string {
		n, _ := strconv.Atoi(parameter[1:]) // parse has checked it
		return values[n]
	})
	if r.filter != nil && !r.filter.MatchString(user) {
		return "", false
	}
	return changeCase(r.substitute(user), r.letterCase), true
}

func (r *localRule) substitute(text string) string {
	if r.pattern == nil {
		return text
	}
	if r.global {
		return r.pattern.ReplaceAllString(text, r.template)
	}
	match := r.pattern.FindStringSubmatchIndex(text)
	if match == nil {
		return text
	}
	return text[:match[0]] + string(r.pattern.ExpandString(nil, r.template, text, match)) + text[match[1]:]
}
