package kerberos

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/millrace-broker/millrace/internal/config"
)

const (
	defaultProfilePath = "/etc/krb5.conf"
	maxProfileFiles    = 256 // which also ends a cycle of includes
	maxProfileDepth    = 8
	defaultClockSkew   = 5 * time.Minute
)

// profile is a krb5.conf: the values of each key, which is its section, its groups and its name, joined by spaces.
// The library's parser is not used, since it follows no includes and refuses values that are of no concern here.
type profile map[string][]string

// loadProfile reads a list of files that are separated by colons. Of those, as of the default one, some may be missing.
func loadProfile(paths string) (profile, error) {
	r := profileReader{values: profile{}, readFile: readFile, readDir: os.ReadDir}
	for _, path := range filepath.SplitList(cmp.Or(paths, defaultProfilePath)) {
		if err := r.include(path); err != nil {
			return nil, fmt.Errorf("krb5.conf: %w", err)
		}
	}
	if paths != "" && r.files == 0 {
		return nil, fmt.Errorf("krb5.conf: %q does not exist", paths)
	}
	return r.values, nil
}

type profileReader struct {
	readFile func(string) ([]byte, error)
	readDir  func(string) ([]fs.DirEntry, error)
	values   profile
	files    int
}

func (r *profileReader) include(path string) error {
	data, err := r.readFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err != nil {
		return err
	}
	r.files++
	if r.files > maxProfileFiles {
		return fmt.Errorf("%q includes itself, or is one of more than %d files", path, maxProfileFiles)
	}
	return r.parse(path, config.DecodeText(data))
}

// includedName leaves out what editors and package managers leave behind.
var includedName = regexp.MustCompile(`^([\w-]+|[^.].*\.conf)$`)

func (r *profileReader) includeDir(dir string) error {
	entries, err := r.readDir(dir)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	for _, entry := range entries {
		if entry.IsDir() || !includedName.MatchString(entry.Name()) {
			continue
		}
		if err := r.include(filepath.Join(dir, entry.Name())); err != nil {
			return err
		}
	}
	return nil
}

var includeLine = regexp.MustCompile(`^(include|includedir)\s+([^=\s].*)$`)

func (r *profileReader) parse(path, text string) (err error) {
	var scope []string // the section, and the groups that are open
	var name string    // of the latest relation, whose brace may be on the next line
	for i, line := range strings.Split(strings.TrimPrefix(text, "\ufeff"), "\n") {
		line = strings.TrimSpace(line)
		left, value, isRelation := strings.Cut(line, "=")
		if isRelation && line[0] != '#' && line[0] != ';' {
			name, value = strings.Trim(left, " \t*"), strings.TrimSpace(value)
		}
		switch directive := includeLine.FindStringSubmatch(line); {
		case line == "" || line[0] == '#' || line[0] == ';':
		case directive != nil && directive[1] == "include":
			err = r.include(directive[2])
		case directive != nil:
			err = r.includeDir(directive[2])
		case line[0] == '[':
			section, _, _ := strings.Cut(line[1:], "]")
			scope = []string{strings.ToLower(strings.TrimSpace(section))}
		case line[0] == '}' && len(scope) > 1:
			scope = scope[:len(scope)-1]
		case len(scope) > maxProfileDepth:
			err = fmt.Errorf("%q, line %d: too many braces are open", path, i+1)
		case line[0] == '{', strings.HasPrefix(value, "{") && !strings.HasSuffix(value, "}"):
			scope = append(scope, name)
		case value != "":
			key := fmt.Sprintf("%.300s %s", strings.Join(scope, " "), name)
			r.values[key] = append(r.values[key], strings.Trim(value, `"'`))
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// first returns the first word of a key's first value, which leaves out a comment behind it.
func (p profile) first(key string) string {
	for _, value := range p[key] {
		for word := range strings.FieldsSeq(value) {
			return word
		}
	}
	return ""
}

func (p profile) defaultRealm() string { return p.first("libdefaults default_realm") }

// allows reports whether a switch that is on by default has been left on.
func (p profile) allows(name string) bool {
	return !slices.Contains([]string{"false", "no", "n", "off", "0"}, strings.ToLower(p.first("libdefaults "+name)))
}

func (p profile) clockSkew() time.Duration {
	text := p.first("libdefaults clockskew")
	for _, unit := range []string{"s", ""} {
		if skew, err := time.ParseDuration(text + unit); err == nil && skew > 0 && !strings.HasSuffix(text+unit, "ms") {
			return skew
		}
	}
	return defaultClockSkew
}

// realmOf returns the realm that [domain_realm] gives a host, or "".
func (p profile) realmOf(host string) string {
	for host != "" {
		_, domain, _ := strings.Cut(host, ".")
		if realm := cmp.Or(p.first("domain_realm "+host), p.first("domain_realm ."+domain)); realm != "" {
			return realm
		}
		host = domain
	}
	return ""
}
