package preflight

import (
	"context"
	"errors"
	"fmt"

	"github.com/millrace-broker/millrace/internal/logdir"
	"github.com/millrace-broker/millrace/internal/store"
	"github.com/millrace-broker/millrace/internal/store/znode"
	"github.com/millrace-broker/millrace/internal/vfs"
)

// ErrOlderStore means that the store lacks changes that a broker has seen. Its in-sync replicas could
// erase acknowledged records, its retention delete them, and its ACLs admit whom they must not.
var ErrOlderStore = errors.New("the metadata is older than the logs")

// CompareMark returns [ErrOlderStore] unless the store has come as far as a broker's mark, or a command has made up for that.
func CompareMark(own logdir.Mark, stored znode.Marks) error {
	var why string
	switch generation := stored.Generation; {
	case generation.Number < own.Generation:
		why = "this broker has since used metadata that was imported, recovered or accepted in its place"
	case generation.Number == own.Generation && stored.Count < own.Count:
		why = "it lacks what this broker has written to it, as when it is restored from a backup"
	case stored.Count < own.SettingsCount && generation.Accepted <= own.Generation:
		why = "it was imported or recovered from a copy that may lack the last changes to settings, ACLs or users"
	case generation.OutdatedBy != nil:
		why = fmt.Sprintf("broker %d has found that", *generation.OutdatedBy)
	default:
		return nil
	}
	return fmt.Errorf("%w: %s; if the newer metadata is lost, stop every node and run `millrace metadata accept`", ErrOlderStore, why)
}

// CheckMark is [CompareMark] for a broker that starts. It also refuses an older copy that would hide some of
// the broker's logs, or have them deleted. It returns the mark to go on from.
func CheckMark(ctx context.Context, s store.Store, fsys vfs.FS, dirs []string, own logdir.Mark, stored znode.Marks) (logdir.Mark, error) {
	if own.Generation <= stored.Generation.Number && own.Count <= stored.Count {
		return own, CompareMark(own, stored)
	}
	logs := LogsIn(fsys, dirs)
	if len(logs) == 0 { // It has nothing to lose, and may be founding the cluster anew under a fixed id.
		own.Generation, own.Count, own.SettingsCount = 0, 0, 0
		return own, CompareMark(own, stored)
	}
	if err := CompareMark(own, stored); err != nil {
		return own, err
	}
	disowned, _, err := Disowned(ctx, s, fsys, logs, own.Broker)
	if len(disowned) > 0 {
		err = fmt.Errorf("the metadata is an older copy, which does not give this broker these of its partitions: %s; "+
			"if they are left over, move them out of log.dirs, and otherwise run `millrace metadata rebuild`, "+
			"as in \"Restoring lost metadata\" in the manual", ListSome(disowned))
	}
	return own, err
}
