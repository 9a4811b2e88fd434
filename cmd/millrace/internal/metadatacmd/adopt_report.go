package metadatacmd

import (
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/millrace-broker/millrace/cmd/millrace/internal/cli"
)

// outcome is what a run of adopt came to.
type outcome string

const (
	adoptable     outcome = "adoptable"
	adopted       outcome = "adopted"
	adoptedBefore outcome = "adopted-before"
	refused       outcome = "refused"
	undoable      outcome = "undoable"
	undone        outcome = "undone"
)

var nextSteps = map[outcome]string{
	adoptable:     "Nothing was changed. Stop the whole cluster, and add --execute.",
	adopted:       "Adopted. Do the same on every other node, and then start them all with 'millrace serve'.",
	adoptedBefore: "This node has been adopted already.",
	undoable:      "Nothing was changed. Add --execute to give this node back to Kafka.",
	undone:        "This node is Kafka's again. Start Kafka only once that has worked on every node.",
}

// adoptReport says what adopt did to one node, or would do. It holds no secret.
type adoptReport struct {
	Outcome   outcome  `json:"outcome"`
	Node      int32    `json:"node"`
	ClusterID string   `json:"clusterId"`
	Dirs      []string `json:"dirs"`
	// Metadata is nil if Kafka's was not read.
	Metadata *carried `json:"metadata,omitempty"`
	Notes    []string `json:"notes,omitempty"`
	// LeftOut names what is not carried over, and Refusals what must not be left out.
	LeftOut  []string `json:"leftOut,omitempty"`
	Refusals []string `json:"refusals,omitempty"`
}

// carried counts what comes from the node's copy of the metadata log.
type carried struct {
	Epoch          int32 `json:"epoch"`
	Offset         int64 `json:"offset"`
	Topics         int   `json:"topics"`
	Partitions     int   `json:"partitions"`
	Settings       int   `json:"settings"`
	ACLs           int   `json:"acls"`
	Credentials    int   `json:"credentials"`
	Quotas         int   `json:"quotas"`
	Tokens         int   `json:"tokens"`
	NextProducerID int64 `json:"nextProducerId"`
}

func (n *kraftNode) newReport(o outcome) adoptReport {
	return adoptReport{Outcome: o, Node: n.quorum.Node, ClusterID: n.clusterID, Dirs: n.dirs}
}

func (r *adoptReport) notef(format string, args ...any) {
	r.Notes = append(r.Notes, fmt.Sprintf(format, args...))
}

func (r *adoptReport) leaveOutf(format string, args ...any) {
	r.LeftOut = append(r.LeftOut, fmt.Sprintf(format, args...))
}

func (r *adoptReport) refusef(format string, args ...any) {
	r.Refusals = append(r.Refusals, fmt.Sprintf(format, args...))
}

// sort gives an order to what was found in maps.
func (r *adoptReport) sort() {
	slices.Sort(r.LeftOut)
	slices.Sort(r.Refusals)
}

func (r adoptReport) print(w io.Writer) error {
	text := fmt.Appendf(nil, "Node %d of cluster %q, in %s.\n", r.Node, r.ClusterID, strings.Join(r.Dirs, ", "))
	if m := r.Metadata; m != nil {
		text = fmt.Appendf(text, "Its metadata log ends at offset %d in epoch %d, with %s in %s,\n%s, %s, %s, %s and %s.\n",
			m.Offset, m.Epoch, cli.Count(m.Partitions, "partition", "partitions"), cli.Count(m.Topics, "topic", "topics"),
			cli.Count(m.Settings, "setting", "settings"), cli.Count(m.ACLs, "ACL", "ACLs"),
			cli.Count(m.Credentials, "SCRAM credential", "SCRAM credentials"), cli.Count(m.Quotas, "quota", "quotas"),
			cli.Count(m.Tokens, "token", "tokens"))
	}
	for _, section := range []struct {
		heading string
		lines   []string
	}{{"Note", r.Notes}, {"Not carried over", r.LeftOut}, {"Refused", r.Refusals}} {
		if len(section.lines) > 0 {
			text = fmt.Appendf(text, "\n%s:\n", section.heading)
		}
		for _, line := range section.lines {
			text = fmt.Appendf(text, "  %s\n", cli.Escape(line))
		}
	}
	if next := nextSteps[r.Outcome]; next != "" {
		text = fmt.Appendf(text, "\n%s\n", next)
	}
	_, err := w.Write(text)
	return err
}
