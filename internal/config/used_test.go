package config

import (
	"io/fs"
	"os"
	"path"
	"regexp"
	"slices"
	"strings"
	"testing"
)

var (
	namedDeclaration = regexp.MustCompile(`(\w+) += (?:declare\w*|inherit)\((?:\w+,\s*)?"([^"]+)"`)
	identifier       = regexp.MustCompile(`(\w+)`)
	qualified        = regexp.MustCompile(`config\.(\w+)`)
)

// A setting that nothing reads would be accepted, described, and of no effect.
func TestEverySettingIsReadOrSaysThatItHasNoEffect(t *testing.T) {
	mentions, names := map[string]int{}, map[string]string{}
	module := os.DirFS("../..")
	err := fs.WalkDir(module, ".", func(file string, entry fs.DirEntry, err error) error {
		if err == nil && entry.IsDir() && file != "." && strings.HasPrefix(entry.Name(), ".") {
			return fs.SkipDir
		}
		if err != nil || path.Ext(file) != ".go" || strings.HasSuffix(file, "_test.go") {
			return err
		}
		source, err := fs.ReadFile(module, file)
		code, mention := withoutComments(string(source)), qualified
		if path.Dir(file) == "internal/config" {
			mention = identifier
			for _, match := range namedDeclaration.FindAllStringSubmatch(code, -1) {
				names[tableKey(strings.HasPrefix(path.Base(file), "settings_topic"), match[2])] = match[1]
			}
		}
		for _, match := range mention.FindAllStringSubmatch(code, -1) {
			mentions[match[1]]++
		}
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
	for _, table := range []*table{&brokerTable, &topicTable} {
		for _, d := range table.all {
			key, _, _ := strings.Cut(d.key, ".window.") // the pair of a QuotaWindow is declared by its prefix
			name := names[tableKey(table == &topicTable, key)]
			idle := d.section == withoutEffect || strings.Contains(d.help, "no effect") || d.fallback != nil && d.fallback.section == withoutEffect
			if !idle && !slices.Contains(topicTieringSwitches, d) && (name == "_" || mentions[name] < 2) {
				t.Errorf("nothing reads %s (%s)", d.key, name)
			}
		}
	}
}

func withoutComments(source string) string {
	isComment := func(line string) bool { return strings.HasPrefix(strings.TrimSpace(line), "//") }
	return strings.Join(slices.DeleteFunc(strings.Split(source, "\n"), isComment), "\n")
}

func tableKey(ofTopic bool, key string) string {
	if ofTopic {
		return "topic " + key
	}
	return key
}
