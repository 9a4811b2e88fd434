package security

import (
	"os"
	"strings"
	"testing"
)

func TestTheManualListsEveryMechanism(t *testing.T) {
	page, err := os.ReadFile("../../docs/security.md")
	must(t, err)
	for _, name := range MechanismNames() {
		if !strings.Contains(string(page), "`"+name+"`") {
			t.Errorf("docs/security.md does not name %s", name)
		}
	}
}
