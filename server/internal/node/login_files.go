package node

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/millrace-broker/millrace/internal/ratelog"
	"github.com/millrace-broker/millrace/internal/security"
	"github.com/millrace-broker/millrace/internal/vfs"
)

const (
	loginSaveInterval = time.Second
	// loginSaveRate, in bytes a second, has a large file written less often.
	loginSaveRate     = 256 << 10
	maxLoginFileBytes = 16 << 20
)

// loginFile keeps a state of the logins at the top of a log directory.
type loginFile struct {
	security.SavedState
	disk vfs.FS
	dirs func() []string // those that work

	written []byte
	dueAt   time.Time
}

// keepLoginFiles comes before the listeners serve, so the last save follows the last login. Logins never wait for
// the disk, and go on without these files.
func (b *Broker) keepLoginFiles(context.Context) error {
	log := ratelog.New(b.log)
	for _, state := range b.listeners.SavedStates() {
		f := &loginFile{SavedState: state, disk: b.options.Disk, dirs: b.workingDirs}
		if err := f.restore(); err != nil {
			b.log.Warn("cannot read what logins have saved", "file", f.File, "error", err)
		}
		save := func() {
			if err := f.save(); err != nil {
				log.Warn("cannot save what logins need after a restart", "file", f.File, "error", err)
			}
		}
		b.onStop(save)
		b.every(loginSaveInterval, "save-"+f.File, func(context.Context) {
			if time.Now().After(f.dueAt) {
				save()
			}
		})
	}
	return nil
}

func (b *Broker) workingDirs() (paths []string) {
	for _, dir := range b.engine.Dirs() {
		if !dir.Offline && dir.Stalled == 0 {
			paths = append(paths, dir.Path)
		}
	}
	return paths
}

// restore takes the newest copy, as a directory that was out of use may hold an old one.
func (f *loginFile) restore() (failures error) {
	var newest []byte
	var newestAt time.Time
	for _, dir := range f.dirs() {
		err := vfs.With(f.disk, filepath.Join(dir, f.File), os.O_RDONLY, func(file vfs.File) error {
			info, err := file.Stat()
			if err != nil || info.ModTime.Before(newestAt) {
				return err
			}
			if info.Size > maxLoginFileBytes {
				return fmt.Errorf("in %s it is larger than %d MiB", dir, maxLoginFileBytes>>20)
			}
			newest, newestAt = make([]byte, info.Size), info.ModTime
			_, err = file.ReadAt(newest, 0)
			return err
		})
		if !errors.Is(err, fs.ErrNotExist) {
			failures = errors.Join(failures, err)
		}
	}
	if newest == nil {
		return failures
	}
	return errors.Join(failures, f.Restore(newest))
}

// save writes to the first directory that takes the file, if its content has changed.
func (f *loginFile) save() error {
	content, err := f.Save()
	if content == nil || bytes.Equal(content, f.written) {
		return err
	}
	f.dueAt = time.Now().Add(time.Duration(len(content)) * time.Second / loginSaveRate)
	for _, dir := range f.dirs() {
		if err = vfs.ReplaceFile(f.disk, filepath.Join(dir, f.File), content); err == nil {
			f.written = content
			break
		}
	}
	return err
}
