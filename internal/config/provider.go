package config

import (
	"errors"
	"fmt"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
)

// Config providers (KIP-297, KIP-421) fill in references of the form ${provider:path:key} or ${provider:key}.

const (
	providersKey    = "config.providers"
	providerPackage = "org.apache.kafka.common.config.provider."
)

func isProviderKey(key string) bool {
	return key == providersKey || strings.HasPrefix(key, providersKey+".")
}

// provider returns the text that a reference stands for. Its errors hold no such text.
type provider func(path, key string) (string, error)

// resolveReferences replaces the references in settings. What a provider returns is not searched for further ones.
func resolveReferences(settings map[string]given, providers map[string]provider) error {
	for _, key := range sortedKeys(settings) {
		g := settings[key]
		if isProviderKey(key) || !strings.Contains(g.text, "${") {
			continue
		}
		text, err := expand(g.text, providers, isSecret(key))
		if err != nil {
			return g.invalid(key, err.Error())
		}
		settings[key] = given{text: strings.TrimSpace(text), origin: g.origin, reference: g.text}
	}
	return nil
}

// expand fills in text's references. A secret may hold ${ by chance, so there only ${a:b} counts as one, and an
// undeclared name is not repeated.
func expand(text string, providers map[string]provider, secret bool) (string, error) {
	var out strings.Builder
	for {
		before, rest, opened := strings.Cut(text, "${")
		reference, after, closed := strings.Cut(rest, "}")
		if !opened || !closed {
			return out.String() + text, nil
		}
		out.WriteString(before)
		text = after

		name, location, named := strings.Cut(reference, ":")
		if !named && secret {
			out.WriteString("${" + reference + "}")
			continue
		}
		read, declared := providers[strings.ToLower(name)]
		if !named || !declared {
			return "", errors.New("a reference names no declared provider; write ${provider:path:key} and list the provider in config.providers")
		}
		path, key, hasPath := strings.Cut(location, ":")
		if !hasPath {
			path, key = "", location
		}
		value, err := read(path, key)
		if err != nil {
			return "", fmt.Errorf("provider %s: %w", printable(name), err)
		}
		out.WriteString(value)
		if out.Len() > maxFileBytes {
			return "", fmt.Errorf("its references expand to more than %d MiB", maxFileBytes>>20)
		}
	}
}

func declaredProviders(settings map[string]given, environ []string) (map[string]provider, error) {
	providers := make(map[string]provider)
	for _, name := range splitList(strings.ToLower(settings[providersKey].text)) {
		prefix := providersKey + "." + name
		class, ok := settings[prefix+".class"]
		if !ok {
			return nil, settings[providersKey].invalid(providersKey, "a provider has no class; set "+printable(prefix+".class"))
		}
		allowed := allowedPaths(splitList(settings[prefix+".param.allowed.paths"].text))
		switch class.text {
		case providerPackage + "FileConfigProvider":
			providers[name] = allowed.readProperty
		case providerPackage + "DirectoryConfigProvider":
			providers[name] = allowed.readFile
		case providerPackage + "EnvVarConfigProvider":
			patternKey := prefix + ".param.allowlist.pattern"
			pattern, limited := settings[patternKey]
			if !limited {
				pattern.text = ".*"
			}
			allowlist, err := regexp.Compile("^(?:" + pattern.text + ")$")
			if err != nil {
				return nil, pattern.invalid(patternKey, "use a regular expression in RE2 syntax")
			}
			providers[name] = environmentProvider(environ, allowlist)
		default:
			return nil, class.invalid(prefix+".class",
				"Millrace cannot run Java classes; use "+providerPackage+"FileConfigProvider, DirectoryConfigProvider or EnvVarConfigProvider")
		}
	}
	return providers, nil
}

// allowedPaths are the files and directories that a provider may read. None means all.
type allowedPaths []string

func (a allowedPaths) check(path string) error {
	if path == "" {
		return errors.New("the reference has no path; write ${provider:path:key}")
	}
	within := func(root string) bool {
		relative, err := filepath.Rel(root, path)
		return err == nil && filepath.IsLocal(relative)
	}
	if len(a) > 0 && !slices.ContainsFunc(a, within) {
		return fmt.Errorf("%s is outside its allowed.paths", printable(path))
	}
	return nil
}

func (a allowedPaths) readProperty(path, key string) (string, error) {
	if err := a.check(path); err != nil {
		return "", err
	}
	props, err := readProperties(path)
	if err != nil {
		return "", err
	}
	for _, p := range slices.Backward(props) {
		if p.key == key {
			return p.value, nil
		}
	}
	return "", fmt.Errorf("%s has no key %s", printable(path), printable(key))
}

func (a allowedPaths) readFile(dir, name string) (string, error) {
	if err := a.check(dir); err != nil {
		return "", err
	}
	if name != filepath.Base(name) || !filepath.IsLocal(name) {
		return "", fmt.Errorf("%s is not the name of a file directly in %s", printable(name), printable(dir))
	}
	return readText(filepath.Join(dir, name))
}

func environmentProvider(environ []string, allowlist *regexp.Regexp) provider {
	return func(path, name string) (string, error) {
		if path != "" {
			return "", errors.New("it takes no path; write ${provider:VARIABLE}")
		}
		if !allowlist.MatchString(name) {
			return "", fmt.Errorf("%s does not match its allowlist.pattern", printable(name))
		}
		text, ok := lookUpEnv(environ, name)
		if !ok {
			return "", fmt.Errorf("the environment variable %s is not set", printable(name))
		}
		return text, nil
	}
}
