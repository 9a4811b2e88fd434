package serve_test

import (
	"bufio"
	"io"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/millrace-broker/millrace/cmd/millrace/internal/cli"
	"github.com/millrace-broker/millrace/cmd/millrace/internal/serve"
)

func TestSignalStopsTheBrokerCleanly(t *testing.T) {
	for _, signal := range []syscall.Signal{syscall.SIGTERM, syscall.SIGINT} {
		t.Run(signal.String(), func(t *testing.T) {
			first, second := t.TempDir(), t.TempDir()
			file := filepath.Join(t.TempDir(), "server.properties")
			if err := os.WriteFile(file, []byte("listeners=PLAINTEXT://127.0.0.1:0\nmillrace.http.listener=127.0.0.1:0\n"), 0o600); err != nil {
				t.Fatal(err)
			}
			logs, stderr := io.Pipe()
			status := make(chan int, 1)
			go func() {
				status <- cli.Run(t.Context(), serve.Command(), []string{file, "--override", "log.dirs=" + first + "," + second}, io.Discard, stderr)
				_ = stderr.Close()
			}()

			var log strings.Builder
			for lines := bufio.NewScanner(io.TeeReader(logs, &log)); lines.Scan(); {
				if strings.Contains(lines.Text(), `msg="broker started"`) {
					if err := syscall.Kill(os.Getpid(), signal); err != nil {
						t.Fatal(err)
					}
				}
			}
			if got := <-status; got != cli.StatusOK {
				t.Fatalf("exit status %d; log:\n%s", got, &log)
			}
			for _, dir := range []string{first, second} {
				if _, err := os.Stat(filepath.Join(dir, ".kafka_cleanshutdown")); err != nil {
					t.Errorf("the shutdown was not clean: %v", err)
				}
			}
		})
	}
}

func TestRefusesToStart(t *testing.T) {
	t.Chdir(t.TempDir())
	const hint = "Run 'serve --help' for usage.\n"
	for _, tc := range []struct {
		args   []string
		status int
		stderr string
	}{
		{[]string{"missing.properties"}, cli.StatusFailed, "cannot read missing.properties: no such file or directory\n"},
		{[]string{"--override", "delete.topic.enable=yes"}, cli.StatusFailed, `--override: delete.topic.enable="yes": use true or false` + "\n"},
		{[]string{"--override", "broker.id"}, cli.StatusUsage, "--override number 1 is not of the form key=value\n" + hint},
		{[]string{"--log-level", "loud"}, cli.StatusUsage, `--log-level "loud": use debug, info, warn or error` + "\n" + hint},
		{[]string{"a.properties", "broker.id=1"}, cli.StatusUsage, "serve takes one file at most; put --override before each key=value\n" + hint},
		{[]string{""}, cli.StatusUsage, "the name of the settings file is empty\n" + hint},
	} {
		var stderr strings.Builder
		status := cli.Run(t.Context(), serve.Command(), tc.args, io.Discard, &stderr)
		if want := "serve: " + tc.stderr; status != tc.status || !strings.HasSuffix(stderr.String(), want) {
			t.Errorf("%q: got %d, %q\nwant %d, %q", tc.args, status, &stderr, tc.status, want)
		}
	}
}
