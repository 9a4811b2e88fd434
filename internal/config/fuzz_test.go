package config

import (
	"strings"
	"testing"
)

func FuzzStoredSettings(f *testing.F) {
	for _, d := range brokerTable.all {
		f.Add(d.key, "1")
	}
	f.Add("listener.name.a.max.connections", "2")
	f.Fuzz(func(t *testing.T, key, text string) {
		stored := map[string]string{key: text}
		b, problems := mustLoad(t).WithStored(stored, stored)
		for _, problem := range problems {
			checkMessage(t, problem.Error())
		}
		if len(b.Describe()) < len(brokerTable.all) {
			t.Error("a stored setting cost the broker others")
		}
	})
}

func FuzzReferences(f *testing.F) {
	f.Add("a${echo:/path:key}b${echo:key}${", false)
	f.Add("${plain}${other:a}", true)
	echo := map[string]provider{"echo": func(_, key string) (string, error) { return key, nil }}
	f.Fuzz(func(t *testing.T, text string, secret bool) {
		switch expanded, err := expand(text, echo, secret); {
		case err != nil:
			checkMessage(t, err.Error())
		case len(expanded) > len(text), !strings.Contains(text, "${") && expanded != text:
			t.Errorf("%q became %q", text, expanded)
		}
	})
}
