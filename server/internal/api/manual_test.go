package api

import (
	"flag"
	"fmt"
	"os"
	"strings"
	"testing"
)

var update = flag.Bool("update", false, "write the table in docs/compatibility.md from the declarations")

func TestManualListsTheRequests(t *testing.T) {
	const (
		path    = "../../../docs/compatibility.md"
		opening = "<!-- Generated: go test ./server/internal/api -run Manual -update -->\n"
		closing = "<!-- End of what is generated -->\n"
	)
	page, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	before, rest, opened := strings.Cut(string(page), opening)
	table, after, closed := strings.Cut(rest, closing)
	switch want := requestTable(); {
	case !opened || !closed:
		t.Errorf("%s has lost the comments around its table", path)
	case *update:
		if err := os.WriteFile(path, []byte(before+opening+want+closing+after), 0o644); err != nil {
			t.Fatal(err)
		}
	case table != want:
		t.Error("docs/compatibility.md is out of date; run go test ./server/internal/api -run Manual -update")
	}
}

func requestTable() string {
	var w strings.Builder
	w.WriteString("\n| Key | Request | Versions | Size cap |\n|---|---|---|---|\n")
	for _, api := range declarations() {
		versions := "0"
		if api.newest > 0 {
			versions = fmt.Sprint("0 to ", api.newest)
		}
		fmt.Fprintf(&w, "| %d | %s | %s | %s |\n", api.key, kafkaSpelling.Replace(api.key.Name()), versions, sizeText(api.maxBytes))
	}
	return w.String() + "\n"
}

// kafkaSpelling turns kmsg's names into those of Kafka's protocol guide.
var kafkaSpelling = strings.NewReplacer("ISR", "Isr", "SASL", "Sasl", "ACL", "Acl", "SCRAM", "Scram", "ID", "Id", "Assignments", "Reassignments")

func sizeText(bytes int) string {
	switch {
	case bytes == uncapped:
		return "none"
	case bytes >= 1<<20:
		return fmt.Sprint(bytes>>20, " MiB")
	default:
		return fmt.Sprint(bytes>>10, " KiB")
	}
}
