package security

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/millrace-broker/millrace/internal/config"
)

// The login modules whose options Millrace reads.
const (
	plainModule  = "org.apache.kafka.common.security.plain.PlainLoginModule"
	scramModule  = "org.apache.kafka.common.security.scram.ScramLoginModule"
	digestModule = "org.apache.zookeeper.server.auth.DigestLoginModule"
)

// loginModule is one entry of a JAAS section: class flag key=value ... ;
type loginModule struct {
	class   string
	options map[string]string
}

// checkModules refuses the classes that Millrace cannot stand in for.
func checkModules(modules []loginModule) error {
	for _, m := range modules {
		known := slices.ContainsFunc(mechanismTable, func(entry mechanismEntry) bool { return entry.module == m.class })
		if !known && m.class != digestModule {
			return fmt.Errorf("%.100q is a login module that Millrace lacks", m.class)
		}
	}
	return nil
}

// readModules returns the modules in the text of the setting key, or else in the first of the sections that the file has.
func readModules(from config.JAAS, key string, sections ...string) ([]loginModule, error) {
	if from.Text == "" {
		return readJAASSection(from.File, sections...)
	}
	modules, err := parseJAASModules(from.Text)
	if err := cmp.Or(err, checkModules(modules)); err != nil {
		return nil, fmt.Errorf("%s: %w", key, err)
	}
	return modules, nil
}

// readJAASSection returns the first of the named sections that the JAAS file has. Without a file there is none.
func readJAASSection(path string, names ...string) ([]loginModule, error) {
	if path == "" {
		return nil, nil
	}
	data, err := readFile(path)
	var sections map[string][]loginModule
	if err == nil {
		sections, err = parseJAASFile(config.DecodeText(data))
	}
	if err != nil {
		return nil, fmt.Errorf("JAAS file %q: %w", path, err)
	}
	for _, name := range names {
		if modules := sections[name]; len(modules) > 0 {
			if err := checkModules(modules); err != nil {
				return nil, fmt.Errorf("JAAS file %q, section %s: %w", path, name, err)
			}
			return modules, nil
		}
	}
	return nil, nil
}

// findLogin returns the options of a module with a username and a password, of the given class if there is a choice.
func findLogin(modules []loginModule, class string) (options map[string]string, found bool) {
	for _, m := range modules {
		if m.options["username"] == "" || m.options["password"] == "" {
			continue
		}
		if m.class == class {
			return m.options, true
		}
		if options == nil {
			options = m.options
		}
	}
	return options, options != nil
}
