package seat

import (
	"errors"
	"fmt"
	"slices"

	"github.com/millrace-broker/millrace/internal/config"
	"github.com/millrace-broker/millrace/internal/logdir"
	"github.com/millrace-broker/millrace/internal/metaprops"
	"github.com/millrace-broker/millrace/internal/vfs"
)

// CheckDirs refuses directories that are still Kafka's.
func CheckDirs(settings config.Quorum) error {
	for _, dir := range append([]string{settings.Dir}, settings.LogDirs...) {
		if _, _, err := metaprops.Read(vfs.OS{}, dir); errors.Is(err, metaprops.ErrKRaft) {
			return fmt.Errorf("%w; %s", err, metaprops.AdoptAdvice)
		}
	}
	if metaprops.AwaitsAdoption(vfs.OS{}, settings.Dir) {
		return fmt.Errorf("%s: %w; %s", metaprops.KRaftLog(settings.Dir), metaprops.ErrKRaft, metaprops.AdoptAdvice)
	}
	return nil
}

// topicsIn returns those that have a partition in the log directories, sorted.
func topicsIn(logDirs []string) (topics []string) {
	for _, dir := range logDirs {
		listing, _ := logdir.List(vfs.OS{}, dir) // One that cannot be read is the broker's to report.
		for _, log := range listing.Logs {
			topics = append(topics, log.Partition.Topic)
		}
	}
	slices.Sort(topics)
	return slices.Compact(topics)
}
