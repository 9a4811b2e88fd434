package config

import (
	"cmp"
	"context"
	"fmt"
	"strings"
)

func (s Sources) overrideOrigin() string { return cmp.Or(s.OverrideOrigin, "--override") }

// CheckOverrides fails unless each override is a key=value.
func (s Sources) CheckOverrides() error {
	for i, override := range s.Overrides {
		if key, _, ok := strings.Cut(override, "="); !ok || strings.TrimSpace(key) == "" {
			// Not quoted: with the key missing, there is no telling whether it is a secret.
			return fmt.Errorf("%s number %d is not of the form key=value", s.overrideOrigin(), i+1)
		}
	}
	return nil
}

func (l *loader) addOverrides(from Sources) error {
	if err := from.CheckOverrides(); err != nil {
		return err
	}
	for _, override := range from.Overrides {
		key, text, _ := strings.Cut(override, "=")
		l.set(key, text, l.overrideOrigin)
	}
	return nil
}

type commandLineKey struct{}

// FromCommandLine tells a broker that is started under the returned context that its overrides were flags.
// Only millrace serve has a use for that, so it is no option in package server's API.
func FromCommandLine(ctx context.Context) context.Context {
	return context.WithValue(ctx, commandLineKey{}, true)
}

// IsFromCommandLine reports whether ctx comes from [FromCommandLine].
func IsFromCommandLine(ctx context.Context) bool { return ctx.Value(commandLineKey{}) != nil }
