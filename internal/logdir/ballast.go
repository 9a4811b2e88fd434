package logdir

import (
	"os"
	"sync"

	"github.com/millrace-broker/millrace/internal/vfs"
)

const (
	maxBallastBytes = 32 << 20
	// ballastDiskShare keeps the ballast small beside a small disk's reserve.
	ballastDiskShare = 64
	ballastStepBytes = 64 << 10
)

// Ballast is disk space that no other program can take. On a disk that is full to the last block, XFS and btrfs
// make no file, not even an empty one, and nothing could be started or deleted without giving some space up.
//
// The space is allocated beyond the end of an empty file. That takes no time, is not compressed, and is not
// copied with the directory. It is a precaution, so its errors are ignored. It is safe for concurrent use.
type Ballast struct {
	fs   vfs.FS
	path string

	mu    sync.Mutex // Held while the file is changed.
	bytes int64      // What has been set aside since the directory was locked.
	spent bool
}

func ballastBytes(space vfs.Space) int64 {
	return min(space.TotalBytes/ballastDiskShare, maxBallastBytes)
}

// Keep brings the ballast up to its size, but leaves at least as much free as it holds.
func (b *Ballast) Keep(space vfs.Space) {
	b.mu.Lock()
	defer b.mu.Unlock()
	want := min(ballastBytes(space), (b.bytes+space.UsableBytes)/2)
	want -= want % ballastStepBytes
	if want <= b.bytes {
		return
	}
	_ = vfs.With(b.fs, b.path, os.O_WRONLY|os.O_CREATE, func(f vfs.File) error {
		f.Reserve(0, want)
		b.bytes = want
		return nil
	})
}

// Spend gives the space back, and reports whether there was any.
func (b *Ballast) Spend() bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	// XFS frees the blocks of a removed file only later, and those of a truncated one at once.
	_ = vfs.With(b.fs, b.path, os.O_WRONLY, func(f vfs.File) error { return f.Truncate(0) })
	if b.fs.Remove(b.path) != nil {
		return false
	}
	b.bytes, b.spent = 0, true
	return true
}

// SpendOn runs write, and again with the ballast's space if it finds the disk full.
func (b *Ballast) SpendOn(write func() error) error {
	err := write()
	if vfs.IsFull(err) && b.Spend() {
		return write()
	}
	return err
}

// restore leaves some ballast for the next process, if this one has spent any.
func (b *Ballast) restore(dir string) {
	b.mu.Lock()
	spent := b.spent
	b.mu.Unlock()
	if !spent {
		return
	}
	if space, err := b.fs.Space(dir); err == nil {
		b.Keep(space)
	}
}
