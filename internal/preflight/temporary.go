package preflight

import (
	"errors"
	"fmt"
	"io/fs"

	"github.com/millrace-broker/millrace/internal/config"
	"github.com/millrace-broker/millrace/internal/logdir"
	"github.com/millrace-broker/millrace/internal/vfs"
)

// TemporaryLogs is the warning for a broker that goes on with the logs in Kafka's default directory.
const TemporaryLogs = "the logs are in the temporary directory, which the system may erase; move them, and set log.dirs"

// CheckDefaultLogDir refuses to begin logs in Kafka's default directory. Those that are there already are served.
func CheckDefaultLogDir(settings *config.Broker) error {
	if !settings.LogDirsAreTemporary() {
		return nil
	}
	dir := settings.LogDirs()[0]
	switch listing, err := logdir.List(vfs.OS{}, dir); {
	case err != nil && !errors.Is(err, fs.ErrNotExist):
		return fmt.Errorf("log.dirs is not set, and its default cannot be read: %w", err)
	case len(listing.Logs) == 0:
		return fmt.Errorf("log.dirs is not set, and the system may erase its default, %s; set it to a directory that lasts", dir)
	}
	return nil
}
