package seat

import (
	"context"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/millrace-broker/millrace/internal/logdir"
	"github.com/millrace-broker/millrace/internal/store"
	"github.com/millrace-broker/millrace/internal/store/znode"
	"github.com/millrace-broker/millrace/internal/vfs"
)

// logsIn returns the partitions' directories.
func logsIn(logDirs []string) (logs []logdir.Found) {
	for _, dir := range logDirs {
		listing, _ := logdir.List(vfs.OS{}, dir) // One that cannot be read is the broker's to report.
		logs = append(logs, listing.Logs...)
	}
	return logs
}

// checkKnowsLogs keeps a broker out of a quorum, new to it, that would hide its records or have them deleted: one that was
// founded without the metadata, which a fixed cluster id hides, or recovered from a copy that is older than the logs.
func (s *seat) checkKnowsLogs(ctx context.Context, session store.Store) error {
	logs := logsIn(s.Settings.LogDirs)
	if len(logs) == 0 {
		return nil
	}
	topics, err := topicsOf(ctx, session, logs)
	if err != nil {
		return err
	}
	replaced, err := znode.ReplacedQuorums(ctx, session)
	if err != nil {
		return err
	}
	var disowned []string
	knowsAny := false
	for _, log := range logs {
		topic, known := topics[log.Partition.Topic]
		known = known && !isOfAnother(log, topic)
		knowsAny = knowsAny || known
		if !known || !slices.Contains(topic.Partitions[log.Partition.Index].Replicas, s.Settings.Node) {
			disowned = append(disowned, log.Partition.String())
		}
	}
	switch {
	case len(replaced) > 0 && len(disowned) > 0:
		return fmt.Errorf("the quorum was recovered from a copy that does not give this broker these of its partitions: %s; "+
			"if they are left over, move them out of log.dirs, and otherwise follow \"Restoring lost metadata\" in the manual, "+
			"with `millrace metadata export`, `import` and `rebuild`", listSome(disowned))
	case !knowsAny:
		return fmt.Errorf("the log directories hold partitions, such as %s, and the quorum knows none of their topics: "+
			"check controller.quorum.voters, or give it the metadata with `millrace metadata import` or `millrace metadata rebuild`", disowned[0])
	}
	return nil
}

// topicsOf returns the stored topics that have the names of some logs.
func topicsOf(ctx context.Context, session store.Store, logs []logdir.Found) (map[string]znode.Topic, error) {
	var names []string
	for _, log := range logs {
		names = append(names, log.Partition.Topic)
	}
	slices.Sort(names)
	topics, _, err := znode.ReadTopics(ctx, session, slices.Compact(names)) // The controller logs the malformed ones.
	byName := map[string]znode.Topic{}
	for _, topic := range topics {
		byName[topic.Name] = topic
	}
	return byName, err
}

// isOfAnother reports whether a log is that of another topic with the same name.
func isOfAnother(log logdir.Found, topic znode.Topic) bool {
	text, _ := logdir.ReadText(vfs.OS{}, filepath.Join(log.Path, logdir.MetadataFile)) // Damage is the broker's to report.
	id, err := logdir.DecodeMetadata(text)
	return err == nil && id.Conflicts(topic.ID)
}

func listSome(names []string) string {
	const most = 20
	slices.Sort(names)
	if names = slices.Compact(names); len(names) > most {
		return fmt.Sprintf("%s and %d more", strings.Join(names[:most], ", "), len(names)-most)
	}
	return strings.Join(names, ", ")
}
