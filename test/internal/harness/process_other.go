//go:build !linux

package harness

import "os/exec"

// dieWithParent has no portable form: children outlive a test process that is killed.
func dieWithParent(*exec.Cmd) {}
