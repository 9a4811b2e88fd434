package deploy_test

import (
	"os/exec"
	"slices"
	"strings"
	"testing"
)

// Only the volume can be written: the rest belongs to root, and on Kubernetes is read-only.
func TestCommandsInTheImageCanWriteWhereTheyRun(t *testing.T) {
	dirs := matches(t, "Dockerfile", `^WORKDIR (.+)$`)
	for _, volume := range []string{
		matches(t, "Dockerfile", `^VOLUME \["([^"]+)"`)[0], matches(t, "statefulset.yaml", `name: data, mountPath: ([^}]+)`)[0],
	} {
		if dir := dirs[len(dirs)-1]; dir != volume {
			t.Errorf("commands run in %s, and the volume is %s", dir, volume)
		}
	}
}

// After SIGHUP the broker ends with status 0, which systemd takes for no failure.
func TestUnitRestartsABrokerThatItDidNotStop(t *testing.T) {
	if got := matches(t, "millrace.service", `^Restart=(.+)$`)[0]; got != "always" {
		t.Errorf("Restart=%s", got)
	}
}

func TestArchivesAndTheImageHoldTheLicenceOfEachLibrary(t *testing.T) {
	for _, file := range []string{"../.ci/dist", "Dockerfile"} {
		matches(t, file, `(\.ci/notices) >\S+/THIRD-PARTY-NOTICES`)
	}
	if !slices.Contains(matches(t, "../.dockerignore", `^!(.+)$`), ".ci/notices") {
		t.Error(".dockerignore leaves out .ci/notices")
	}
	notices := output(t, "../.ci/notices")
	modules := output(t, "go", "list", "-deps", "-f", "{{with .Module}}{{if not .Main}}{{.Path}}{{end}}{{end}}", "../cmd/millrace")
	// The last has a licence of its own, inside its module.
	for _, name := range append(strings.Fields(modules), "std", "github.com/klauspost/compress/zstd/internal/xxhash") {
		_, section, _ := strings.Cut(notices, "==> "+name+"/")
		if section, _, _ = strings.Cut(section, "==> "); len(section) < 200 {
			t.Errorf("%s has no licence: %q", name, section)
		}
	}
}

func output(t *testing.T, command ...string) string {
	t.Helper()
	var complaints strings.Builder
	cmd := exec.CommandContext(t.Context(), command[0], command[1:]...)
	cmd.Stderr = &complaints
	printed, err := cmd.Output()
	if err != nil {
		t.Fatalf("%s: %v: %s", command[0], err, &complaints)
	}
	return string(printed)
}
