package version

import (
	"runtime/debug"
	"testing"
)

func TestEachKindOfBuildIsNamed(t *testing.T) {
	ours := func(version string) debug.Module { return debug.Module{Path: modulePath, Version: version} }
	checkout := []debug.BuildSetting{{Key: "vcs.revision", Value: "0123456789abcdef0123"}}
	for _, tc := range []struct {
		name, release string
		info          debug.BuildInfo
		want          string
	}{
		{"make dist", "v1.2.0-3-g0123456", debug.BuildInfo{Main: ours("v1.2.1-0.2026-0123"), Settings: checkout},
			"v1.2.0-3-g0123456 (commit 0123456789ab, go, os/arch)"},
		{"go install at a version", "", debug.BuildInfo{Main: ours("v1.2.0")}, "v1.2.0 (go, os/arch)"},
		{"a changed checkout", "", debug.BuildInfo{Main: ours("v1.2.0+dirty"), Settings: checkout},
			"v1.2.0+dirty (commit 0123456789ab, go, os/arch)"},
		{"go run", "", debug.BuildInfo{Main: ours("(devel)")}, "devel (go, os/arch)"},
		{"nothing recorded", "", debug.BuildInfo{}, "devel (go, os/arch)"},
		{"embedded", "", debug.BuildInfo{
			Main: debug.Module{Path: "example.com/shop", Version: "v0.3.0"}, Deps: []*debug.Module{new(ours("v1.2.0"))}, Settings: checkout,
		}, "v1.2.0 (go, os/arch)"},
	} {
		b := describe(tc.release, &tc.info)
		b.Go, b.Platform = "go", "os/arch"
		if b.String() != tc.want {
			t.Errorf("%s: got %q, want %q", tc.name, b, tc.want)
		}
	}
}
