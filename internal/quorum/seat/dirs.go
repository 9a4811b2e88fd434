package seat

import (
	"errors"
	"fmt"

	"github.com/millrace-broker/millrace/internal/config"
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
