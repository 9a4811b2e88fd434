package vfs

import (
	"path/filepath"
	"sync/atomic"
	"time"
)

// Watch finds out whether a call is taking long, for two atomic additions a call and no look at the clock.
// Calls are counted in one of two groups. New calls join the open group, and the groups change places
// once the closed one is empty. So whatever is in the closed group has run at least since then.
type Watch struct {
	open  atomic.Uint32
	calls [2]atomic.Int32
}

// Call is a call in progress.
type Call struct{ group *atomic.Int32 }

// Begin counts a call until its End.
func (w *Watch) Begin() Call {
	group := &w.calls[w.open.Load()]
	group.Add(1)
	return Call{group}
}

// End says that the call has returned.
func (c Call) End() { c.group.Add(-1) }

// Advance reports whether every call has returned that was in progress when it last reported so.
// One goroutine calls it.
func (w *Watch) Advance() bool {
	closed := 1 - w.open.Load()
	if w.calls[closed].Load() > 0 {
		return false
	}
	w.open.Store(closed)
	return true
}

// Watched returns fsys with every call that may wait for the disk counted by the watch of its directory.
func Watched(fsys FS, dirs map[string]*Watch) FS {
	w := watchedFS{fs: fsys, dirs: map[string]*Watch{}, elsewhere: new(Watch)}
	for dir, watch := range dirs {
		w.dirs[filepath.Clean(dir)] = watch
	}
	return w
}

type watchedFS struct {
	fs        FS
	dirs      map[string]*Watch
	elsewhere *Watch
}

// of returns the watch of the nearest directory at or above path.
func (w watchedFS) of(path string) *Watch {
	for below := ""; path != below; below, path = path, filepath.Dir(path) {
		if watch := w.dirs[path]; watch != nil {
			return watch
		}
	}
	return w.elsewhere
}

func (w watchedFS) Open(path string, flag int) (File, error) {
	watch := w.of(path)
	defer watch.Begin().End()
	return watch.file(w.fs.Open(path, flag))
}

func (w watchedFS) Lock(path string) (File, error) {
	watch := w.of(path)
	defer watch.Begin().End()
	return watch.file(w.fs.Lock(path))
}

func (w *Watch) file(f File, err error) (File, error) {
	if err != nil {
		return nil, err
	}
	return &watchedFile{f, w}, nil
}

func (w watchedFS) Mkdir(path string) error {
	defer w.of(path).Begin().End()
	return w.fs.Mkdir(path)
}

func (w watchedFS) ReadDir(path string) ([]Entry, error) {
	defer w.of(path).Begin().End()
	return w.fs.ReadDir(path)
}

func (w watchedFS) Stat(path string) (Info, error) {
	defer w.of(path).Begin().End()
	return w.fs.Stat(path)
}

func (w watchedFS) SetModTime(path string, t time.Time) error {
	defer w.of(path).Begin().End()
	return w.fs.SetModTime(path, t)
}

func (w watchedFS) Rename(from, to string) error {
	defer w.of(from).Begin().End()
	return w.fs.Rename(from, to)
}

func (w watchedFS) Remove(path string) error {
	defer w.of(path).Begin().End()
	return w.fs.Remove(path)
}

// RemoveAll is not counted: it is any number of calls, and takes long for a large log on a healthy disk.
func (w watchedFS) RemoveAll(path string) error { return w.fs.RemoveAll(path) }

func (w watchedFS) SyncDir(path string) error {
	defer w.of(path).Begin().End()
	return w.fs.SyncDir(path)
}

func (w watchedFS) Space(path string) (Space, error) {
	defer w.of(path).Begin().End()
	return w.fs.Space(path)
}

// watchedFile leaves SyncAll uncounted, as that waits for other programs' writes too.
type watchedFile struct {
	File
	watch *Watch
}

func (f *watchedFile) ReadAt(p []byte, position int64) (int, error) {
	defer f.watch.Begin().End()
	return f.File.ReadAt(p, position)
}

func (f *watchedFile) WriteAt(p []byte, position int64) (int, error) {
	defer f.watch.Begin().End()
	return f.File.WriteAt(p, position)
}

func (f *watchedFile) WriteVAt(buffers [][]byte, position int64) error {
	defer f.watch.Begin().End()
	return f.File.WriteVAt(buffers, position)
}

func (f *watchedFile) WriteSyncedAt(buffers [][]byte, position int64) error {
	defer f.watch.Begin().End()
	return f.File.WriteSyncedAt(buffers, position)
}

func (f *watchedFile) Stat() (Info, error) {
	defer f.watch.Begin().End()
	return f.File.Stat()
}

func (f *watchedFile) Truncate(size int64) error {
	defer f.watch.Begin().End()
	return f.File.Truncate(size)
}

func (f *watchedFile) Sync() error {
	defer f.watch.Begin().End()
	return f.File.Sync()
}

func (f *watchedFile) Reserve(position, length int64) {
	defer f.watch.Begin().End()
	f.File.Reserve(position, length)
}

func (f *watchedFile) WriteBack(position, length int64) {
	defer f.watch.Begin().End()
	f.File.WriteBack(position, length)
}

func (f *watchedFile) Evict(position, length int64) {
	defer f.watch.Begin().End()
	f.File.Evict(position, length)
}

func (f *watchedFile) Cold(position int64) bool {
	defer f.watch.Begin().End()
	return f.File.Cold(position)
}

func (f *watchedFile) Map(position, length int64) (Region, error) {
	defer f.watch.Begin().End()
	region, err := f.File.Map(position, length)
	if err != nil {
		return nil, err
	}
	return watchedRegion{region, f.watch}, nil
}

func (f *watchedFile) Close() error {
	defer f.watch.Begin().End()
	return f.File.Close()
}

type watchedRegion struct {
	Region
	watch *Watch
}

func (r watchedRegion) Load(position, length int64) error {
	defer r.watch.Begin().End()
	return r.Region.Load(position, length)
}

func (r watchedRegion) Detach(length int64) error {
	defer r.watch.Begin().End()
	return r.Region.Detach(length)
}
