package planted

import "testing"

// The runs that look for the bugs take long, so this is what notices that the source has moved from under one.
func TestEveryBugStillApplies(t *testing.T) {
	for name, bug := range Bugs {
		if _, err := bug.Overlay("../../..", t.TempDir()); err != nil {
			t.Errorf("%s: %v", name, err)
		}
	}
}
