package security

import (
	"strings"
	"testing"

	"github.com/millrace-broker/millrace/internal/security/kerberos"
)

func applyLocalRules(text, principal string) (string, error) {
	rules, err := parseLocalRules(strings.Split(text, ","), "HOME")
	if err != nil {
		return "", err
	}
	path, realm, _ := strings.Cut(principal, "@")
	return rules.apply(kerberos.Name{Components: strings.Split(path, "/"), Realm: realm})
}

func TestLocalRules(t *testing.T) {
	for _, c := range [][3]string{
		{"DEFAULT", "alice@HOME", "alice"},
		{"DEFAULT", "kafka/host@HOME", "kafka"},
		{"RULE:[1:$1@$0](.*@AWAY)s/@.*//,DEFAULT", "alice@AWAY", "alice"},
		{"RULE:[1:$1@$0](.*@AWAY)s/@.*///L", "Alice@AWAY", "alice"},
		{"RULE:[1:$1]/U", "alice@AWAY", "ALICE"},
		{"RULE:[1:one],RULE:[2:$2.$1]", "kafka/host@AWAY", "host.kafka"},
		{"RULE:[1:$1](ali|x)s/.*/wrong/,DEFAULT", "alice@HOME", "alice"},
		{"RULE:[1:$1]s/a/o/", "banana@HOME", "bonana"},
		{"RULE:[1:$1]s/a/o/g", "banana@HOME", "bonono"},
		{`RULE:[1:$1](App\..*)s/App\.(.*)/$1_app/g`, "App.billing@HOME", "billing_app"},
		{"RULE:[2:$1$2]", "$0/$1@HOME", "$0$1"},
	} {
		if got, err := applyLocalRules(c[0], c[1]); got != c[2] || err != nil {
			t.Errorf("%s turns %s into %q, %v; want %q", c[0], c[1], got, err, c[2])
		}
	}
}

func TestLocalRulesThatFail(t *testing.T) {
	for _, c := range [][3]string{
		{"DEFAULT", "alice@AWAY", "none of"},
		{"DEFAULT", "alice@home", "none of"},
		{"RULE:[1:$1@$0],DEFAULT", "alice@HOME", "has a / or an @"},
		{"RULE:[1:$1]s/.*//", "alice@HOME", "is empty"},
		{"DEFAULT,RULE:[1:$2]", "alice@HOME", "rule 2: its format has \"$2\""},
		{"RULE:[1:$1]s/(?=a)//", "alice@HOME", "RE2"},
		{"RULE:[1:$1](a{1,2})", "alice@HOME", "no comma"},
	} {
		if _, err := applyLocalRules(c[0], c[1]); err == nil || !strings.Contains(err.Error(), c[2]) {
			t.Errorf("%s with %s: got %v, want %q", c[0], c[1], err, c[2])
		}
	}
}

func FuzzLocalRules(f *testing.F) {
	f.Add("RULE:[2:$1@$0](.*@AWAY)s/(.*)@.*/$1/g/L,DEFAULT", "kafka/host@AWAY")
	f.Fuzz(func(t *testing.T, rules, principal string) {
		if user, err := applyLocalRules(rules, principal); err == nil && (user == "" || strings.ContainsAny(user, "/@")) {
			t.Errorf("the user is %q", user)
		}
	})
}
