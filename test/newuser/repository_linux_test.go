//go:build integration

package newuser

import (
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/millrace-broker/millrace/test/internal/harness"
)

const (
	root = "../.."
	tag  = "v1.2.3"
)

// A repository is a tagged copy of this working tree, which stands in for the reader's clone.
type repository struct {
	dir string
	// bin is where go install puts programs.
	bin string
	// environ has Go find the dependencies in this machine's module cache, which stays as it is.
	environ []string
}

func clone(t *testing.T) repository {
	t.Helper()
	r := repository{dir: filepath.Join(t.TempDir(), "millrace"), bin: t.TempDir()}
	harness.Check(t, os.Mkdir(r.dir, 0o755))
	copySources(t, r.dir)
	run := func(environ []string, command ...string) string {
		t.Helper()
		cmd := harness.NewCommandWithin(t, buildPatience, command...)
		cmd.Dir, cmd.Env = r.dir, environ
		return strings.TrimSpace(cmd.Must())
	}
	// While there is a network: fetch what a build has not needed so far.
	run(nil, "go", "mod", "download")
	run(nil, "go", "mod", "graph")
	run(nil, "go", "mod", "tidy") // which also wants what the dependencies' tests import
	// A reader's module picks other versions for those tests, as it does not see the requirements of etcd.
	const fetchAsReader = `cd "$1" && go mod init reader && go mod edit -replace "$2=$3" &&
		echo "package reader; import _ \"$2/server/servertest\"" >reader.go && go mod tidy`
	run(nil, "sh", "-c", fetchAsReader, "sh", t.TempDir(), "github.com/millrace-broker/millrace", r.dir)

	home := t.TempDir()
	gitconfig := "[user]\nname = test\nemail = test@example.com\n"
	harness.Check(t, os.WriteFile(filepath.Join(home, ".gitconfig"), []byte(gitconfig), 0o644))
	r.environ = []string{
		"HOME=" + home, "GOBIN=" + r.bin, "GOSUMDB=off", "GOTOOLCHAIN=local",
		"GOPROXY=file://" + run(nil, "go", "env", "GOMODCACHE") + "/cache/download",
		// One platform, and the flags of make dist everywhere, so that all the builds share their work.
		"PLATFORMS=linux/" + runtime.GOARCH, "GOCACHE=" + run(nil, "go", "env", "GOCACHE"), "CGO_ENABLED=0", "GOFLAGS=-trimpath -modcacherw",
	}
	local := append([]string{"PATH=" + os.Getenv("PATH")}, r.environ...)
	run(local, "go", "telemetry", "off") // or a process of its own would write to home while that is removed
	run(local, "sh", "-c", "git init -q && git config maintenance.auto false && git add -A && git commit -qm copy && git tag "+tag)
	// Compile here, so that no broker's start has to wait for it.
	run(local, "go", "build", "./cmd/millrace/internal/...")
	return r
}

// copySources leaves out Git's files and what .gitignore names at the top, and so works in a tree that is no checkout.
func copySources(t *testing.T, to string) {
	t.Helper()
	ignored, err := os.ReadFile(filepath.Join(root, ".gitignore"))
	harness.Check(t, err)
	leftOut := map[string]bool{".git": true}
	for pattern := range strings.FieldsSeq(string(ignored)) {
		leftOut[strings.Trim(pattern, "/")] = true
	}
	entries, err := os.ReadDir(root)
	harness.Check(t, err)
	command := []string{"cp", "-R", "-t", to}
	for _, entry := range entries {
		if !leftOut[entry.Name()] {
			command = append(command, filepath.Join(root, entry.Name()))
		}
	}
	harness.NewCommand(t, command...).Must()
}
