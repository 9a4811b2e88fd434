package logdir

import (
	"path/filepath"
	"strings"

	"github.com/millrace-broker/millrace/internal/vfs"
)

// IgnoresCase reports whether a locked log directory takes names that differ only in case for the same.
func IgnoresCase(fsys vfs.FS, dir string) bool {
	_, err := fsys.Stat(filepath.Join(dir, strings.ToUpper(LockFile)))
	return err == nil
}
