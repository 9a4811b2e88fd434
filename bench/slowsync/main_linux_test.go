package main

import (
	"fmt"
	"os"
	"os/exec"
	"testing"
	"time"
)

const commandVariable = "SLOWSYNC_TEST_COMMAND"

func TestMain(m *testing.M) {
	if os.Getenv(commandVariable) != "" {
		main()
		return
	}
	os.Exit(m.Run())
}

// The output ends only once the supervisor has ended too.
func TestOnlySyncsAreDelayed(t *testing.T) {
	const delay = 3 * time.Millisecond
	t.Setenv(commandVariable, "1")
	command := exec.CommandContext(t.Context(), os.Args[0], "-delay", delay.String(), os.Args[0], "-probe", t.TempDir())
	output, err := command.CombinedOutput()
	if err != nil {
		t.Fatalf("%v: %s", err, output)
	}
	var syncedWrite, fdatasync, write time.Duration
	if _, err := fmt.Sscan(string(output), &syncedWrite, &fdatasync, &write); err != nil {
		t.Fatalf("%v: %s", err, output)
	}
	if syncedWrite < delay || fdatasync < delay || write >= delay {
		t.Errorf("a synced write took %v, fdatasync %v, and a plain write %v", syncedWrite, fdatasync, write)
	}
}
