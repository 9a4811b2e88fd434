package seat

import (
	"context"
	"fmt"

	"github.com/millrace-broker/millrace/internal/preflight"
	"github.com/millrace-broker/millrace/internal/store"
	"github.com/millrace-broker/millrace/internal/store/znode"
	"github.com/millrace-broker/millrace/internal/vfs"
)

// checkKnowsLogs keeps a broker out of a quorum, new to it, that would hide its records or have them deleted: one that was
// founded without the metadata, which a fixed cluster id hides, or recovered from a copy that is older than the logs.
func (s *seat) checkKnowsLogs(ctx context.Context, session store.Store) error {
	logs := preflight.LogsIn(vfs.OS{}, s.Settings.LogDirs)
	if len(logs) == 0 {
		return nil
	}
	disowned, knowsAny, err := preflight.Disowned(ctx, session, vfs.OS{}, logs, s.Settings.Node)
	if err != nil {
		return err
	}
	replaced, err := znode.ReplacedQuorums(ctx, session)
	if err != nil {
		return err
	}
	switch {
	case len(replaced) > 0 && len(disowned) > 0:
		return fmt.Errorf("the quorum was recovered from a copy that does not give this broker these of its partitions: %s; "+
			"if they are left over, move them out of log.dirs, and otherwise follow \"Restoring lost metadata\" in the manual, "+
			"with `millrace metadata export`, `import` and `rebuild`", preflight.ListSome(disowned))
	case !knowsAny:
		return fmt.Errorf("the log directories hold partitions, such as %s, and the quorum knows none of their topics: "+
			"check controller.quorum.voters, or give it the metadata with `millrace metadata import` or `millrace metadata rebuild`", disowned[0])
	}
	return nil
}
