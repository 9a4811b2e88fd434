package config

import (
	"flag"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
)

var update = flag.Bool("update", false, "write docs/settings.md from the declarations")

// The manual's opening is written by hand. All that follows the marker is generated.
const (
	manualPath   = "../../docs/settings.md"
	manualMarker = "<!-- The rest is generated: go test ./internal/config -run Manual -update -->\n"
)

func TestManualIsCurrent(t *testing.T) {
	page, err := os.ReadFile(manualPath)
	if err != nil {
		t.Fatal(err)
	}
	opening, _, _ := strings.Cut(string(page), manualMarker)
	want := opening + manualMarker + brokerTables() + topicTableText() + groupTableText() + refusedTable() + ignoredTable()
	if *update {
		write(t, manualPath, want)
	} else if string(page) != want {
		t.Error("docs/settings.md is out of date; run go test ./internal/config -run Manual -update")
	}
}

var scopeCells = map[scope]string{readOnly: "no", perBroker: "broker", clusterWide: "cluster"}

func brokerTables() string {
	var w strings.Builder
	w.WriteString("\n## Broker settings\n")
	written := 0
	for _, s := range []section{
		identity, network, limits, topics, storage, flushing, retention, compaction, replication, controller, quorum, zooKeeper, groups,
		consumerGroups, shareGroups, transactions, tlsSection, saslSection, kerberosSection, oauthSection, access, storedPasswords, monitoring, withoutEffect,
	} {
		fmt.Fprintf(&w, "\n### %s\n\n| Setting | Default | Live | Meaning | Accepts |\n|---|---|---|---|---|\n", s)
		for _, d := range byName(brokerTable) {
			if d.section == s {
				fmt.Fprintf(&w, "| `%s` | %s | %s | %s | %s |\n", d.key, defaultCell(d), scopeCells[d.scope], d.help, d.accepts())
				written++
			}
		}
	}
	if written != len(brokerTable.all) {
		panic("a section is missing from the manual")
	}
	return w.String()
}

func topicTableText() string {
	var w strings.Builder
	w.WriteString("\n## Topic settings\n\n| Setting | Default | Meaning | Accepts |\n|---|---|---|---|\n")
	for _, d := range byName(topicTable) {
		fmt.Fprintf(&w, "| `%s` | %s | %s | %s |\n", d.key, defaultCell(d), d.help, d.accepts())
	}
	return w.String()
}

func groupTableText() string {
	var w strings.Builder
	w.WriteString("\n## Group settings\n\nA consumer group of the new protocol or a share group can [have its own](reconfiguring.md#groups).\n\n" +
		"| Setting | Default | Meaning | Accepts |\n|---|---|---|---|\n")
	for _, d := range byName(groupTable) {
		fmt.Fprintf(&w, "| `%s` | %s | %s | %s |\n", d.key, defaultCell(d), d.help, d.accepts())
	}
	w.WriteString("\n| Refused | Millrace has no |\n|---|---|\n")
	for _, r := range groupRefusals {
		fmt.Fprintf(&w, "| %s | %s |\n", codeList(r.keys), r.lacks)
	}
	return w.String()
}

func refusedTable() string {
	var w strings.Builder
	w.WriteString("\n## Settings that stop start-up\n\nRunning on without these would be less safe than the operator believes.\n\n" +
		"| Settings | Millrace has no | Allowed values |\n|---|---|---|\n")
	for _, r := range refusals {
		fmt.Fprintf(&w, "| %s | %s | %s |\n", codeList(r.keys), r.lacks, strings.TrimSuffix("empty, "+codeList(r.harmless), ", "))
	}
	return w.String()
}

func ignoredTable() string {
	var w strings.Builder
	w.WriteString("\n## Settings that are ignored\n\nThe log lists those that are set, once.\n\n| Settings | Ignored because |\n|---|---|\n")
	for _, group := range ignoredGroups {
		keys := slices.DeleteFunc(slices.Clone(group.keys), hasEffect)
		fmt.Fprintf(&w, "| %s | %s |\n", codeList(keys), group.because)
	}
	return w.String()
}

func byName(t table) []*definition {
	return slices.SortedFunc(slices.Values(t.all), func(a, b *definition) int { return strings.Compare(a.key, b.key) })
}

func defaultCell(d *definition) string {
	cell := "none"
	switch {
	case d.fallback != nil:
		cell = "as `" + d.fallback.key + "`"
	case d.computed != nil:
		cell = d.standard
	case d.standard != "":
		cell = "`" + d.standard + "`"
	}
	if d.embedded != "" {
		cell += "; alone: `" + d.embedded + "`"
	}
	if shares[d.key].percent > 0 {
		cell += "; at most its [share of the memory](limits.md#memory)"
	}
	if d.kafkas != "" {
		cell += " (Kafka: `" + d.kafkas + "`)"
	}
	return cell
}

func codeList(items []string) string {
	if len(items) == 0 {
		return ""
	}
	return "`" + strings.Join(items, "`, `") + "`"
}
