//go:build integration

// Package newuser does what the README and the quick start say, command by command, away from this checkout.
package newuser

import (
	"debug/elf"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"testing"

	"github.com/millrace-broker/millrace/test/internal/harness"
)

func TestReadme(t *testing.T) {
	repo := clone(t)
	unpacked := filepath.Join(repo.dir, "millrace-"+tag+"-linux-"+runtime.GOARCH)
	for _, section := range readPage(t, root+"/README.md") {
		passed := t.Run(section.heading, func(t *testing.T) {
			switch section.heading {
			case "Use":
				for origin, bin := range map[string]string{"go install": repo.bin, "the archive": unpacked} {
					t.Run("from "+origin, func(t *testing.T) {
						version := step{command: "which millrace; millrace version", output: new(bin + "/millrace\nmillrace version " + tag + " (...)\n")}
						newTerminal(t, t.TempDir(), bin, nil).follow(append([]step{version}, section.steps...))
					})
				}
			case "Embed":
				besideClone := filepath.Join(repo.dir, "..", "shop")
				harness.Check(t, os.Mkdir(besideClone, 0o755))
				ownModule := step{command: "go mod init example.com/shop"}
				newTerminal(t, besideClone, repo.bin, repo.environ).follow(append([]step{ownModule}, section.steps...))
			default:
				newTerminal(t, repo.dir, repo.bin, repo.environ).follow(section.steps)
			}
		})
		if !passed {
			return // later sections build on it
		}
	}
	t.Run("the archive is whole", func(t *testing.T) { checkArchive(t, repo, unpacked) })
}

func checkArchive(t *testing.T, repo repository, unpacked string) {
	t.Helper()
	newTerminal(t, filepath.Join(repo.dir, "dist"), repo.bin, nil).follow([]step{
		{command: "sha256sum -c SHA256SUMS", output: new(filepath.Base(unpacked) + ".tar.gz: OK\n")},
		{command: "tar -tzf *.tar.gz | sed -n '/[.]go$/p'", output: new("")},
	})
	for _, file := range []string{
		"LICENSE", "THIRD-PARTY-NOTICES", "README.md", "docs/quickstart.md", "deploy/millrace.service", "deploy/config/lone.properties",
	} {
		_, err := os.Stat(filepath.Join(unpacked, file))
		harness.Check(t, err)
	}
	binary, err := elf.Open(filepath.Join(unpacked, "millrace"))
	harness.Check(t, err)
	if slices.ContainsFunc(binary.Progs, func(p *elf.Prog) bool { return p.Type == elf.PT_INTERP }) {
		t.Error("the binary is not static")
	}
	harness.Check(t, binary.Close())
}

func TestQuickStart(t *testing.T) {
	harness.Require(t, "kcat", "kcat")
	harness.Require(t, "curl", "curl")
	bin := t.TempDir()
	harness.Check(t, os.Symlink(harness.MillraceBinary(t), filepath.Join(bin, "millrace")))
	var steps []step
	for _, section := range readPage(t, root+"/docs/quickstart.md") {
		steps = append(steps, section.steps...)
	}
	newTerminal(t, t.TempDir(), bin, nil).follow(steps)
}
