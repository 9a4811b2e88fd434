//go:build integration

package interop

import (
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/millrace-broker/millrace/test/internal/harness"
)

func TestTheTemporaryDirectoryIsNoDefaultForNewLogs(t *testing.T) {
	enter := harness.PrivateTmp(t)
	binary, err := os.Open(harness.MillraceBinary(t)) // passed open, as it may lie in the /tmp that is hidden
	harness.Check(t, err)
	defer func() { harness.Check(t, binary.Close()) }()
	run := func(words ...string) harness.Result {
		command := harness.NewCommand(t, slices.Concat(enter, words)...)
		command.ExtraFiles = []*os.File{binary}
		return command.Try()
	}
	millrace := func(args ...string) (output string, status int) {
		result := run(slices.Concat([]string{"/proc/self/fd/3"}, args, []string{
			"--override", "zookeeper.connect=" + harness.FreeAddr(t), "--override", "broker.id=1",
			"--override", "listeners=PLAINTEXT://127.0.0.1:0", "--override", "millrace.http.listener=",
		})...)
		return result.Stdout + result.Stderr, result.ExitCode
	}
	for _, args := range [][]string{{"check", "--offline"}, {"serve"}} {
		if output, status := millrace(args...); status != 1 || !strings.Contains(output, "log.dirs is not set") {
			t.Fatalf("%s ends with status %d and says %q", args[0], status, output)
		}
	}
	if left := run("ls", "/tmp").Stdout; left != "" {
		t.Errorf("the refused start has left %q", left)
	}
	if output, status := millrace("check", "--offline", "--override", "log.dirs=/tmp/kafka-logs"); status != 0 {
		t.Errorf("the same directory is refused when it is asked for: %s", output)
	}
	run("mkdir", "-p", "/tmp/kafka-logs/orders-0")
	if output, status := millrace("check", "--offline"); status != 0 || !strings.Contains(output, "temporary directory") {
		t.Errorf("with logs in it, check ends with status %d and says %q", status, output)
	}
}
