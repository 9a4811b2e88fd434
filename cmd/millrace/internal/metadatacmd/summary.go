package metadatacmd

import (
	"fmt"

	"github.com/millrace-broker/millrace/cmd/millrace/internal/cli"
)

// transferSummary describes what was exported or imported.
type transferSummary struct {
	Store      string `json:"store"`
	ClusterID  string `json:"clusterId"`
	Topics     int    `json:"topics"`
	Partitions int    `json:"partitions"`
	Nodes      int    `json:"nodes"`
	// AwaitedBrokers must all be started after an import before any of them serves.
	AwaitedBrokers []int32 `json:"awaitedBrokers,omitempty"`
}

func (s transferSummary) String() string {
	return fmt.Sprintf("%s and %s of cluster %q", cli.Count(s.Topics, "topic", "topics"), cli.Count(s.Partitions, "partition", "partitions"), s.ClusterID)
}

func (c contents) summary(storeName string, snap snapshot) transferSummary {
	summary := transferSummary{Store: storeName, ClusterID: c.clusterID, Topics: len(c.topics), Nodes: len(snap.nodes)}
	for _, topic := range c.topics {
		summary.Partitions += len(topic.Partitions)
	}
	return summary
}
