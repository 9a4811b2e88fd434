//go:build integration

package interop

import (
	"os"
	"testing"

	"github.com/millrace-broker/millrace/test/internal/harness"
)

func TestStartUpNamesAnUnwritableDirectory(t *testing.T) {
	broker := harness.NewBroker(t, harness.Millrace, nil)
	harness.Check(t, os.Mkdir(broker.LogDir(), 0o555))
	// In a user namespace of its own, root too is held to the directory's mode.
	broker.Wrapper = []string{harness.Require(t, "unshare", "util-linux"), "--user"}
	wantRefusal(t, broker, broker.LogDir(), "permission denied", "make it writable")
}
