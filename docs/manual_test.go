package docs_test

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
)

const readme = "../README.md"

var (
	code        = regexp.MustCompile("(?ms)^ *```.*?^ *```$")
	goBlock     = regexp.MustCompile("(?ms)^```go\n(.*?)^```$")
	link        = regexp.MustCompile(`\]\(([^):\s]+)\)`) // without a colon, so not to the web
	heading     = regexp.MustCompile(`(?m)^#+ (.+)$`)
	notInAnchor = regexp.MustCompile(`[^\pL\pN_ -]`)
)

func read(t *testing.T, path string) string {
	t.Helper()
	text, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

func pages(t *testing.T) []string {
	t.Helper()
	names, err := filepath.Glob("*.md")
	if len(names) == 0 {
		t.Fatalf("no pages (%v)", err)
	}
	return names
}

// inProse returns the first group of each match outside a page's code blocks.
func inProse(t *testing.T, page string, pattern *regexp.Regexp) (found []string) {
	t.Helper()
	for _, match := range pattern.FindAllStringSubmatch(code.ReplaceAllString(read(t, page), ""), -1) {
		found = append(found, match[1])
	}
	return found
}

// anchorOf names a heading as GitHub does.
func anchorOf(heading string) string {
	return strings.ReplaceAll(notInAnchor.ReplaceAllString(strings.ToLower(heading), ""), " ", "-")
}

func TestLinksResolve(t *testing.T) {
	for _, page := range append(pages(t), readme, "../CHANGELOG.md") {
		for _, target := range inProse(t, page, link) {
			file, anchor, _ := strings.Cut(target, "#")
			path := page
			if file != "" {
				path = filepath.Join(filepath.Dir(page), file)
			}
			if _, err := os.Stat(path); err != nil {
				t.Errorf("%s links to %s: %v", page, target, err)
			} else if anchor != "" && !slices.ContainsFunc(inProse(t, path, heading), func(h string) bool { return anchorOf(h) == anchor }) {
				t.Errorf("%s links to %s, which is no heading there", page, target)
			}
		}
	}
}

func TestReadmeListsEveryPage(t *testing.T) {
	_, table, _ := strings.Cut(read(t, readme), "\n## Manual\n")
	for _, page := range pages(t) {
		if !strings.Contains(table, "(docs/"+page+")") {
			t.Errorf("the README's table lacks %s", page)
		}
	}
}

func TestDifferencesLimitsAndFiguresHaveOnePageEach(t *testing.T) {
	homes := map[string]*regexp.Regexp{
		"compatibility.md": regexp.MustCompile(`(?i)\bdiffer`),
		"limits.md":        regexp.MustCompile(`(?i)\blimit(s|ations)\b`),
		"performance.md":   regexp.MustCompile(`(?i)\b(benchmarks|figures)\b`),
	}
	for _, page := range pages(t) {
		if page == "settings.md" { // Its "Limits" is a group of settings.
			continue
		}
		for _, title := range inProse(t, page, heading) {
			for home, subject := range homes {
				if page != home && subject.MatchString(title) {
					t.Errorf("%s has the section %q, which belongs in %s", page, title, home)
				}
			}
		}
	}
}

func TestEmbeddingQuotesExamplesThatRun(t *testing.T) {
	unindented := strings.NewReplacer("\t", "").Replace
	examples := unindented(read(t, "../server/example_test.go"))
	examples += unindented(read(t, "../server/export_example_test.go") + read(t, "../engine/recordlog/example_test.go"))
	examples += unindented(read(t, "../server/servertest/example_test.go"))
	blocks := goBlock.FindAllStringSubmatch(read(t, "embedding.md")+read(t, "library.md"), -1)
	if len(blocks) == 0 {
		t.Fatal("the page has no code")
	}
	for _, block := range blocks {
		if !strings.Contains(examples, unindented(block[1])) {
			t.Errorf("no example has:\n%s", block[1])
		}
	}
}
