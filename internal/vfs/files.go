package vfs

import (
	"errors"
	"io"
	"io/fs"
	"os"
)

// IgnoreMissing returns err unless it says that a file does not exist.
func IgnoreMissing(err error) error {
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}

// WriteSynced creates or overwrites a file with contents of any length, and syncs it but not its name.
// If it fails it leaves no file.
func WriteSynced(fsys FS, path string, contents io.Reader) error {
	err := With(fsys, path, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, func(f File) error {
		if _, err := io.Copy(io.NewOffsetWriter(f, 0), contents); err != nil {
			return err
		}
		return f.Sync()
	})
	if err != nil {
		return errors.Join(err, RemoveIfPresent(fsys, path))
	}
	return nil
}
