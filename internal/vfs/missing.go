package vfs

import (
	"errors"
	"io/fs"
)

// IgnoreMissing returns err unless it says that a file does not exist.
func IgnoreMissing(err error) error {
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}
