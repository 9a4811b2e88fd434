package preflight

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

// LogsIn returns the partitions' directories.
func LogsIn(fsys vfs.FS, logDirs []string) (logs []logdir.Found) {
	for _, dir := range logDirs {
		listing, _ := logdir.List(fsys, dir) // One that cannot be read is reported when it is loaded.
		logs = append(logs, listing.Logs...)
	}
	return logs
}

// Disowned names those of a broker's logs that the store does not give it, and reports whether it knows any of their topics.
func Disowned(ctx context.Context, s store.Store, fsys vfs.FS, logs []logdir.Found, broker int32) (names []string, knowsAny bool, err error) {
	topics, err := topicsOf(ctx, s, logs)
	if err != nil {
		return nil, false, err
	}
	for _, log := range logs {
		topic, known := topics[log.Partition.Topic]
		known = known && !isOfAnother(fsys, log, topic)
		knowsAny = knowsAny || known
		if !known || !slices.Contains(topic.Partitions[log.Partition.Index].Replicas, broker) {
			names = append(names, log.Partition.String())
		}
	}
	return names, knowsAny, nil
}

// topicsOf returns the stored topics that have the names of some logs.
func topicsOf(ctx context.Context, s store.Store, logs []logdir.Found) (map[string]znode.Topic, error) {
	var names []string
	for _, log := range logs {
		names = append(names, log.Partition.Topic)
	}
	slices.Sort(names)
	topics, _, err := znode.ReadTopics(ctx, s, slices.Compact(names)) // The controller logs the malformed ones.
	byName := map[string]znode.Topic{}
	for _, topic := range topics {
		byName[topic.Name] = topic
	}
	return byName, err
}

// isOfAnother reports whether a log is that of another topic with the same name.
func isOfAnother(fsys vfs.FS, log logdir.Found, topic znode.Topic) bool {
	text, _ := logdir.ReadText(fsys, filepath.Join(log.Path, logdir.MetadataFile)) // Damage is the broker's to report.
	id, err := logdir.DecodeMetadata(text)
	return err == nil && id.Conflicts(topic.ID)
}

// ListSome names partitions in a message.
func ListSome(names []string) string {
	const most = 20
	slices.Sort(names)
	if names = slices.Compact(names); len(names) > most {
		return fmt.Sprintf("%s and %d more", strings.Join(names[:most], ", "), len(names)-most)
	}
	return strings.Join(names, ", ")
}
