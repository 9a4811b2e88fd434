package repair

import (
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"
	"strings"

	"github.com/millrace-broker/millrace/engine"
	"github.com/millrace-broker/millrace/internal/kafka"
	"github.com/millrace-broker/millrace/internal/logdir"
	"github.com/millrace-broker/millrace/internal/vfs"
	"github.com/millrace-broker/millrace/segment"
)

// kraftLog is laid out like a partition, but belongs to the controllers' quorum.
const kraftLog = kafka.KRaftTopic + "-0"

// target is what a path given by the user stands for.
type target struct {
	fs         vfs.FS
	dir        *logDir  // never nil; has no path if the partitions lie in none
	wholeDir   bool     // the path is the log directory itself
	partitions []string // their directories
	file       string   // set if the path is one file
}

func resolve(fsys vfs.FS, path string) (*target, error) {
	path = filepath.Clean(path)
	if _, err := fsys.Stat(path); err != nil {
		return nil, err
	}
	t := &target{fs: fsys, dir: &logDir{}}
	entries, err := fsys.ReadDir(path)
	if errors.Is(err, fs.ErrPermission) {
		return nil, err
	} else if err != nil { // It exists but is no directory.
		t.file, path = path, filepath.Dir(path)
		if kindOf(t.file) == unknownFile {
			return nil, fmt.Errorf("%s is not a segment, an index, a snapshot, a checkpoint or a journal, to judge by its name",
				t.file)
		}
	}
	switch {
	case kindOf(t.file).ofLogDir():
		t.dir, err = openLogDir(fsys, path)
	case t.file == "" && !slices.ContainsFunc(entries, isPartitionFile) && slices.ContainsFunc(entries, isLogDirEntry):
		t.wholeDir, t.partitions = true, partitionsIn(path, entries)
		t.dir, err = openLogDir(fsys, path)
	default:
		if err := checkSpelling(fsys, path); err != nil {
			return nil, err
		}
		t.partitions = []string{path}
		t.dir, err = logDirAbove(fsys, path)
		if err == nil && t.file == "" && t.dir.path == "" && !slices.ContainsFunc(entries, isPartitionFile) {
			err = fmt.Errorf("%s is neither a log directory nor a partition: it holds no partitions, checkpoints or segments", path)
		}
	}
	return t, err
}

// checkSpelling refuses a path that reaches another topic's partition, on a disk that ignores case.
func checkSpelling(fsys vfs.FS, partition string) error {
	name := filepath.Base(partition)
	siblings, _ := fsys.ReadDir(filepath.Dir(partition)) // Without them there is nothing to compare.
	if slices.ContainsFunc(siblings, func(e vfs.Entry) bool { return e.Name == name }) {
		return nil
	}
	for _, e := range siblings {
		if strings.EqualFold(e.Name, name) {
			return fmt.Errorf("there is no %s: this disk ignores case, and that path leads to %s", partition, e.Name)
		}
	}
	return nil
}

func isPartitionFile(e vfs.Entry) bool {
	_, _, named := segment.ParseName(e.Name)
	return named || e.Name == logdir.MetadataFile
}

func isLogDirFile(e vfs.Entry) bool {
	return e.Name == logdir.LockFile || e.Name == logdir.CleanShutdownFile || e.Name == "meta.properties" ||
		slices.Contains(checkpointNames, e.Name) || kindOf(e.Name) == journalFile
}

func isLogDirEntry(e vfs.Entry) bool { return isLogDirFile(e) || isPartitionDir(e) }

// isPartitionDir leaves out directories that are waiting to be erased.
func isPartitionDir(e vfs.Entry) bool {
	_, role, ok := logdir.ParseDirName(e.Name)
	return e.IsDir && (e.Name == kraftLog || (ok && role != logdir.Deleted))
}

func partitionsIn(dir string, entries []vfs.Entry) (paths []string) {
	for _, e := range entries {
		if isPartitionDir(e) {
			paths = append(paths, filepath.Join(dir, e.Name))
		}
	}
	slices.SortStableFunc(paths, func(a, b string) int {
		first, _ := partitionName(a)
		second, _ := partitionName(b)
		return first.Compare(second)
	})
	return paths
}

// partitionName also reports whether the log directory's checkpoints speak of this directory.
func partitionName(dir string) (p engine.Partition, checkpointed bool) {
	if absolute, err := filepath.Abs(dir); err == nil {
		dir = absolute
	}
	p, role, ok := logdir.ParseDirName(filepath.Base(dir))
	return p, ok && (role == logdir.Current || role == logdir.Future)
}

// logDirAbove finds the log directory of a partition, also when the path leads
// there through a link: its lock must not be overlooked.
func logDirAbove(fsys vfs.FS, partition string) (*logDir, error) {
	parents := []string{filepath.Join(partition, "..")}
	if resolved, err := filepath.EvalSymlinks(partition); err == nil {
		parents = append(parents, filepath.Join(resolved, ".."))
	}
	for _, parent := range parents {
		if entries, err := fsys.ReadDir(parent); err == nil && slices.ContainsFunc(entries, isLogDirFile) {
			return openLogDir(fsys, parent)
		}
	}
	return &logDir{}, nil
}
