package embedded

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"syscall"
	"time"

	bolt "go.etcd.io/bbolt"
)

// FileName is the name of the store's file in a log directory. Kafka ignores a
// plain file there, whereas an unknown directory would stop it.
const FileName = "millrace-metadata.db"

const (
	maxPathBytes = bolt.MaxKeySize

	// minSpareBytes is the least unused space that the file keeps allocated.
	minSpareBytes = 256 << 10
)

// The file's one bucket maps each path to a node record, and summaryKey to the
// summary record. A change of format needs a new bucket name.
var (
	bucketName = []byte("znodes.v1")
	summaryKey = []byte("summary")
)

// file is the tree's copy on disk. The tree's lock guards it.
type file struct {
	path     string
	readOnly bool

	// Nil until the file exists.
	db     *bolt.DB
	handle *os.File // the one that db uses and closes

	nodeCount      int64
	allocatedBytes int64 // how far the file is known to be backed by disk blocks
}

// locate returns where the file is, or else where it should be created.
func locate(dirs []string) (path string, found bool, err error) {
	if len(dirs) == 0 {
		return "", false, errors.New("the embedded metadata store needs a log directory")
	}
	var unreadable error
	for _, dir := range dirs {
		candidate := filepath.Join(dir, FileName)
		_, err := os.Stat(candidate)
		switch {
		case err == nil && found:
			return "", false, fmt.Errorf("found two metadata stores, %s and %s: remove the one that is out of date", path, candidate)
		case err == nil:
			path, found = candidate, true
		case !errors.Is(err, fs.ErrNotExist):
			unreadable = err
		}
	}
	switch {
	case found:
		return path, true, nil
	case unreadable != nil:
		return "", false, fmt.Errorf("the metadata store may be in a log directory that cannot be read: %w", unreadable)
	}
	return filepath.Join(dirs[0], FileName), false, nil
}

func (f *file) dir() string { return filepath.Dir(f.path) }

func (f *file) open(path string) (err error) {
	f.db, err = bolt.Open(path, 0o600, &bolt.Options{
		Timeout:         time.Nanosecond, // try the lock once
		FreelistType:    bolt.FreelistMapType,
		NoStatistics:    true,
		ReadOnly:        f.readOnly,
		PreLoadFreelist: true, // checkPages needs it, and bbolt would leave it out for a reader
		OpenFile: func(name string, flag int, perm os.FileMode) (handle *os.File, err error) {
			f.handle, err = os.OpenFile(name, flag, perm)
			return f.handle, err
		},
	})
	return err
}

func (f *file) close() error {
	if f.db == nil {
		return nil
	}
	db := f.db
	f.db = nil
	return db.Close()
}

// commit makes dirty durable, all or nothing. A nil node is a deleted one.
func (f *file) commit(dirty map[string]*node, zxidLimit int64) error {
	write := f.update
	if f.db == nil {
		write = f.create
	}
	if err := survivingDamage(func() error { return write(dirty, zxidLimit) }); err != nil {
		return fmt.Errorf("writing the metadata store %s: %w", f.path, err)
	}
	return nil
}

// create builds the file under another name, so that a crash leaves either a
// whole file or none.
func (f *file) create(dirty map[string]*node, zxidLimit int64) (err error) {
	draft := f.path + ".tmp"
	if err := os.Remove(draft); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	defer func() {
		if err != nil {
			err = errors.Join(err, f.close())
			_ = os.Remove(draft) // the next attempt removes it too
			*f = file{path: f.path}
		}
	}()
	if err := f.open(draft); err != nil {
		return err
	}
	f.db.NoSync, f.db.NoGrowSync = true, true // one fsync below does for all
	err = f.update(dirty, zxidLimit)
	f.db.NoSync, f.db.NoGrowSync = false, false
	if err != nil {
		return err
	}
	if err := f.handle.Sync(); err != nil {
		return err
	}
	if err := os.Rename(draft, f.path); err != nil {
		return err
	}
	dir, err := os.Open(f.dir())
	if err != nil {
		return err
	}
	return errors.Join(dir.Sync(), dir.Close())
}

func (f *file) update(dirty map[string]*node, zxidLimit int64) error {
	sum := summary{ZxidLimit: zxidLimit, NodeCount: f.nodeCount}
	err := f.db.Update(func(tx *bolt.Tx) error {
		bucket, err := tx.CreateBucketIfNotExists(bucketName)
		if err != nil {
			return err
		}
		// In any other order, a large transaction takes bbolt quadratic time.
		for _, path := range slices.Sorted(maps.Keys(dirty)) {
			key := []byte(path)
			if bucket.Get(key) != nil {
				sum.NodeCount--
			}
			if n := dirty[path]; n == nil {
				err = bucket.Delete(key)
			} else {
				sum.NodeCount++
				err = bucket.Put(key, encodeNode(key, n))
			}
			if err != nil {
				return err
			}
		}
		return bucket.Put(summaryKey, encodeRecord(summaryKey, sum, nil))
	})
	if err != nil {
		return err
	}
	f.nodeCount = sum.NodeCount
	return f.keepSpare()
}

// keepSpare allocates disk blocks past the last page in use. bbolt copies what
// it changes, so even a deletion needs room, and deleting a topic is how a
// user frees a full disk.
func (f *file) keepSpare() error {
	used, err := f.usedBytes()
	if err != nil || f.allocatedBytes >= used+max(used/2, minSpareBytes) {
		return err
	}
	info, err := f.handle.Stat()
	if err != nil {
		return err
	}
	// If bbolt has grown the file itself, it has left a hole up to the end.
	target := max(used+max(used, 2*minSpareBytes), info.Size())
	f.allocatedBytes = max(f.allocatedBytes, used)
	zeros := make([]byte, 64<<10)
	for f.allocatedBytes < target && err == nil {
		var n int
		n, err = f.handle.WriteAt(zeros, f.allocatedBytes)
		f.allocatedBytes += int64(n)
	}
	if outOfSpace(err) {
		return nil // the next commit tries again
	}
	return err
}

// usedBytes returns the end of the last page that bbolt has ever written.
func (f *file) usedBytes() (used int64, err error) {
	err = f.db.View(func(tx *bolt.Tx) error {
		used = tx.Size()
		return nil
	})
	return used, err
}

// outOfSpace reports whether err is a write that found no room, which leaves
// the file as it was. The same errno from an fsync leaves it in doubt.
func outOfSpace(err error) bool {
	failed, ok := errors.AsType[*fs.PathError](err)
	return ok && failed.Op != "sync" && (errors.Is(failed, syscall.ENOSPC) || errors.Is(failed, syscall.EDQUOT))
}
