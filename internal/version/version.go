// Package version says which build of Millrace is running.
package version

import (
	"fmt"
	"runtime"
	"runtime/debug"
	"slices"
)

const (
	modulePath = "github.com/millrace-broker/millrace"
	unknown    = "devel"
)

// release is set by the linker in "make dist" and in the image, whose sources need not be a Git checkout.
var release string

// Build describes a binary.
type Build struct {
	// Version is a tag, a name made from the commit, or "devel" if the build recorded neither.
	Version string `json:"version"`
	// Commit is empty unless the binary was built in a checkout.
	Commit   string `json:"commit,omitempty"`
	Go       string `json:"go"`
	Platform string `json:"platform"`
}

// Get describes the running binary. In a program that embeds Millrace, the version is that of the dependency.
func Get() Build {
	info, ok := debug.ReadBuildInfo()
	if !ok {
		info = new(debug.BuildInfo)
	}
	return describe(release, info)
}

func describe(release string, info *debug.BuildInfo) Build {
	b := Build{Version: unknown, Go: runtime.Version(), Platform: runtime.GOOS + "/" + runtime.GOARCH}
	for _, module := range slices.Concat([]*debug.Module{&info.Main}, info.Deps) {
		if module.Path == modulePath && module.Version != "" && module.Version != "(devel)" {
			b.Version = module.Version
		}
	}
	if release != "" {
		b.Version = release
	}
	for _, setting := range info.Settings {
		if setting.Key == "vcs.revision" && info.Main.Path == modulePath {
			b.Commit = setting.Value
		}
	}
	return b
}

func (b Build) String() string {
	if b.Commit == "" {
		return fmt.Sprintf("%s (%s, %s)", b.Version, b.Go, b.Platform)
	}
	return fmt.Sprintf("%s (commit %.12s, %s, %s)", b.Version, b.Commit, b.Go, b.Platform)
}
