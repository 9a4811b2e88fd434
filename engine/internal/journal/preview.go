package journal

import (
	"errors"
	"io"
	"path/filepath"
	"slices"

	"github.com/millrace-broker/millrace/internal/logdir"
	"github.com/millrace-broker/millrace/internal/vfs"
)

// Preview is [Check] that also returns a file system on which the segments read as they will after [Replay].
// That is only for reading, and holds in memory what the segments lack.
func Preview(fsys vfs.FS, dir string, logs []logdir.Found) (Report, vfs.FS, error) {
	view := previewFS{FS: fsys, patches: map[string]patches{}}
	report, err := Check(fsys, dir, logs, func(p Patch) error {
		p.Data = slices.Clone(p.Data)
		path := canonical(p.Path)
		view.patches[path] = append(view.patches[path], p)
		return nil
	})
	if len(view.patches) == 0 {
		return report, fsys, err
	}
	return report, view, err
}

// canonical gives a file one name, by whatever path the user has reached it.
func canonical(path string) string {
	if absolute, err := filepath.Abs(path); err == nil {
		path = absolute
	}
	if resolved, err := filepath.EvalSymlinks(path); err == nil {
		path = resolved
	}
	return path
}

// patches are those of one segment. They leave no gap after its end.
type patches []Patch

func (ps patches) extend(info vfs.Info, err error) (vfs.Info, error) {
	for _, p := range ps {
		info.Size = max(info.Size, p.Position+int64(len(p.Data)))
	}
	return info, err
}

type previewFS struct {
	vfs.FS
	patches map[string]patches
}

func (v previewFS) Stat(path string) (vfs.Info, error) {
	return v.patches[canonical(path)].extend(v.FS.Stat(path))
}

func (v previewFS) Open(path string, flag int) (vfs.File, error) {
	f, err := v.FS.Open(path, flag)
	if ps := v.patches[canonical(path)]; ps != nil && err == nil {
		return previewFile{File: f, patches: ps}, nil
	}
	return f, err
}

type previewFile struct {
	vfs.File
	patches patches
}

func (f previewFile) Stat() (vfs.Info, error) { return f.patches.extend(f.File.Stat()) }

func (f previewFile) ReadAt(data []byte, position int64) (int, error) {
	n, err := f.File.ReadAt(data, position)
	if err != nil && !errors.Is(err, io.EOF) {
		return n, err
	}
	for _, p := range f.patches {
		from := max(position, p.Position)
		to := min(position+int64(len(data)), p.Position+int64(len(p.Data)))
		if from < to {
			copy(data[from-position:], p.Data[from-p.Position:to-p.Position])
			n = max(n, int(to-position))
		}
	}
	if n < len(data) {
		return n, io.EOF
	}
	return n, nil
}
