package logdir

import (
	"fmt"
	"path/filepath"
	"strings"

	"github.com/millrace-broker/millrace/internal/kafka"

	"github.com/millrace-broker/millrace/internal/vfs"
)

// Found is a partition's directory.
type Found struct {
	Partition kafka.Partition
	Role      Role
	Path      string
}

// Listing is what a log directory holds at its top.
type Listing struct {
	Logs    []Found // current and future
	Deleted []Found
	Skipped []string // the names of other directories

	Clean     bool // it has a CleanShutdownFile
	Resumable bool // it has a RecoveredCheckpoint
}

// List reads a log directory, and changes nothing.
func List(fsys vfs.FS, dir string) (l Listing, err error) {
	entries, err := fsys.ReadDir(dir)
	if err != nil {
		return l, err
	}
	for _, entry := range entries {
		if !entry.IsDir {
			l.Clean = l.Clean || entry.Name == CleanShutdownFile
			l.Resumable = l.Resumable || entry.Name == RecoveredCheckpoint
			continue
		}
		p, role, ok := ParseDirName(entry.Name)
		switch found := (Found{p, role, filepath.Join(dir, entry.Name)}); {
		case !ok && strings.HasPrefix(entry.Name, kafka.KRaftTopic+"-"): // metadata, which has its own keeper
		case !ok || role == Stray:
			l.Skipped = append(l.Skipped, entry.Name)
		case role == Deleted:
			l.Deleted = append(l.Deleted, found)
		default:
			l.Logs = append(l.Logs, found)
		}
	}
	return l, nil
}

// NeedsRecovery reports whether the last stop was unclean. lockLeft says that it left its lock file behind.
func (l Listing) NeedsRecovery(lockLeft bool) bool {
	return !l.Clean && (lockLeft || len(l.Logs) > 0)
}

// Duplicates returns an error for each log that is there twice. A partition may
// have one current and one future log, in different directories.
func Duplicates(listings []Listing) (errs []error) {
	type key struct {
		kafka.Partition
		Role
	}
	seen := map[key]string{}
	for _, l := range listings {
		here := map[kafka.Partition]string{}
		for _, f := range l.Logs {
			k := key{f.Partition, f.Role}
			if other := max(seen[k], here[f.Partition]); other != "" {
				errs = append(errs, fmt.Errorf("partition %s is in both %s and %s: move the stale one out of the log directories",
					f.Partition, other, f.Path))
			}
			seen[k], here[f.Partition] = f.Path, f.Path
		}
	}
	return errs
}
