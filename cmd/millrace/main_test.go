package main

import (
	"strings"
	"testing"

	"github.com/spf13/cobra"

	"github.com/millrace-broker/millrace/cmd/millrace/internal/cli"
	"github.com/millrace-broker/millrace/internal/version"
)

func TestVersion(t *testing.T) {
	const line = "millrace version v1.2.0 (commit 0123456789ab, go1.26.0, linux/arm64)\n"
	for _, tc := range []struct {
		args   string
		status int
		want   string
	}{
		{"version", cli.StatusOK, line},
		{"--version", cli.StatusOK, line},
		{"version --json", cli.StatusOK, `{"version":"v1.2.0","commit":"0123456789abcdef","go":"go1.26.0","platform":"linux/arm64"}` + "\n"},
		{"version now", cli.StatusUsage, "millrace: unknown command \"now\" for \"millrace version\"\nRun 'millrace version --help' for usage.\n"},
	} {
		root := &cobra.Command{Use: "millrace"}
		addVersion(root, version.Build{Version: "v1.2.0", Commit: "0123456789abcdef", Go: "go1.26.0", Platform: "linux/arm64"})
		var output strings.Builder
		if status := cli.Run(t.Context(), root, strings.Fields(tc.args), &output, &output); status != tc.status || output.String() != tc.want {
			t.Errorf("%s: got %d, %q\nwant %d, %q", tc.args, status, &output, tc.status, tc.want)
		}
	}
}
