package metaprops

import (
	"errors"
	"fmt"
	"path/filepath"

	"github.com/millrace-broker/millrace/internal/kafka"
	"github.com/millrace-broker/millrace/internal/logdir"
	"github.com/millrace-broker/millrace/internal/vfs"
)

// Kafka in KRaft mode starts on version 0 too, which a cluster keeps that has come from ZooKeeper, and formats a
// directory that has no file. It does neither with a version that it cannot read.
const (
	adoptedVersion = "millrace-1"
	adoptedComment = "# Taken over by `millrace metadata adopt`. This version keeps Kafka out, as its metadata log is out of date.\n"
)

// KRaftLog returns where Kafka keeps its metadata log in a directory.
func KRaftLog(dir string) string { return filepath.Join(dir, kafka.KRaftTopic+"-0") }

func savedPath(dir string) string { return Path(dir) + ".kraft" }

// ReadAny is [Read] for a directory that may be KRaft's, and that must have the file.
func ReadAny(fsys vfs.FS, dir string) (File, error) {
	data, err := logdir.ReadText(fsys, Path(dir))
	if err != nil {
		return File{}, err
	}
	file, _, err := parseAny(data)
	if err != nil {
		return File{}, fmt.Errorf("%s: %w", Path(dir), err)
	}
	return file, nil
}

// AwaitsAdoption reports whether a node's directory for metadata is KRaft's, whichever version its file has.
func AwaitsAdoption(fsys vfs.FS, dir string) bool {
	file, found, err := Read(fsys, dir)
	_, noLog := fsys.Stat(KRaftLog(dir))
	return errors.Is(err, ErrKRaft) || found && !file.Adopted && noLog == nil
}

// Adopt saves Kafka's file, and then replaces it with one that only Millrace reads. It may be repeated.
func Adopt(fsys vfs.FS, dir string) error {
	file, err := ReadAny(fsys, dir)
	if err != nil || file.Adopted {
		return err
	}
	if err := copyFile(fsys, Path(dir), savedPath(dir)); err != nil {
		return err
	}
	file.Adopted = true
	return Write(fsys, dir, file)
}

// GiveBack undoes [Adopt], or what was done of it. It may be repeated.
func GiveBack(fsys vfs.FS, dir string) error {
	file, err := ReadAny(fsys, dir)
	if err != nil {
		return err
	}
	if file.Adopted {
		err = fsys.Rename(savedPath(dir), Path(dir))
	} else {
		err = vfs.RemoveIfPresent(fsys, savedPath(dir))
	}
	if err != nil {
		return err
	}
	return fsys.SyncDir(dir)
}

func copyFile(fsys vfs.FS, from, to string) error {
	data, err := logdir.ReadText(fsys, from)
	if err != nil {
		return err
	}
	return vfs.ReplaceFile(fsys, to, data)
}
