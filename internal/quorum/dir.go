package quorum

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/millrace-broker/millrace/internal/config"
	"github.com/millrace-broker/millrace/internal/kafka"
	"github.com/millrace-broker/millrace/internal/store/embedded"
	"github.com/millrace-broker/millrace/internal/vfs"
)

// dirName is that of a partition which Kafka passes over. Partition 0 is KRaft's own.
const dirName = kafka.KRaftTopic + "-1"

// Dir is where a node keeps its part of the quorum.
type Dir string

// DirOf returns the one within metadata.log.dir.
func DirOf(settings config.Quorum) Dir { return Dir(filepath.Join(settings.Dir, dirName)) }

// Join returns the path of an entry.
func (d Dir) Join(name string) string { return filepath.Join(string(d), name) }

// Copy returns the directory of etcd's files.
func (d Dir) Copy() string { return d.Join("etcd-v1") }

// HasCopy reports whether the node has been a member. etcd makes its log last, and all at once.
func (d Dir) HasCopy() (bool, error) { return exists(filepath.Join(d.Copy(), "member", "wal")) }

// HasServed reports whether a broker has had a session from this directory, and so may have written.
func (d Dir) HasServed() (bool, error) { return exists(d.LifeFile()) }

// LifeFile names the broker's last process.
func (d Dir) LifeFile() string { return d.Join("life") }

func exists(path string) (bool, error) {
	_, err := os.Stat(path)
	if errors.Is(err, fs.ErrNotExist) {
		return false, nil
	}
	return err == nil, err
}

// LockFile is locked by the process that uses the directory.
func (d Dir) LockFile() string { return d.Join(".lock") }

// Lock creates the directory, which only its owner may enter, and keeps other processes out until the file is closed.
func (d Dir) Lock() (vfs.File, error) {
	parent := filepath.Dir(string(d))
	if err := errors.Join(os.MkdirAll(parent, 0o750), os.MkdirAll(string(d), 0o700), vfs.OS{}.SyncDir(parent)); err != nil {
		return nil, fmt.Errorf("cannot use the quorum's directory; make it writable, or change metadata.log.dir: %w", err)
	}
	lock, err := vfs.OS{}.Lock(d.LockFile())
	if errors.Is(err, vfs.ErrLocked) {
		err = fmt.Errorf("%s is %w: stop that node or command", d, vfs.ErrLocked)
	}
	return lock, err
}

// SetAside moves the copy to where an operator can find it, in place of the one that was set aside before.
func (d Dir) SetAside() error {
	if found, err := exists(d.Copy()); !found {
		return err
	}
	aside := d.aside()
	if err := os.RemoveAll(aside); err != nil {
		return err
	}
	return errors.Join(os.Rename(d.Copy(), aside), vfs.OS{}.SyncDir(string(d)))
}

func (d Dir) aside() string { return d.Join("set-aside") }

// HasSetAside reports whether the node has had another copy than the one that it may have now.
func (d Dir) HasSetAside() (bool, error) { return exists(d.aside()) }

// A seed is metadata with which a quorum is to be founded. It is an embedded store, which counts once it has a rank.

// Rank orders seeds. The voter with the highest founds the quorum, and the other seeds are dropped.
type Rank struct {
	Epoch  int64 `json:"epoch"`
	Offset int64 `json:"offset"`
}

// Compare orders ranks as a consensus log's ends are ordered.
func (r Rank) Compare(other Rank) int {
	return cmp.Or(cmp.Compare(r.Epoch, other.Epoch), cmp.Compare(r.Offset, other.Offset))
}

// Preferred returns a rank above every one of its epoch that is not preferred too.
func (r Rank) Preferred() Rank { return Rank{r.Epoch, r.Offset | 1<<62} }

const rankFormat = "millrace-seed/1 %d %d\n"

// SeedDir returns the directory of the seed's embedded store.
func (d Dir) SeedDir() string { return d.Join("seed") }

func (d Dir) rankFile() string { return filepath.Join(d.SeedDir(), "rank") }

// OpenSeed returns the seed, or an empty store that becomes one with [Dir.RankSeed]. The directory must be locked.
func (d Dir) OpenSeed() (*embedded.Tree, error) {
	if err := errors.Join(os.MkdirAll(d.SeedDir(), 0o700), vfs.OS{}.SyncDir(string(d))); err != nil {
		return nil, err
	}
	return embedded.Open([]string{d.SeedDir()}, embedded.Options{})
}

// RankSeed declares the seed whole.
func (d Dir) RankSeed(rank Rank) error {
	return vfs.ReplaceFile(vfs.OS{}, d.rankFile(), fmt.Appendf(nil, rankFormat, rank.Epoch, rank.Offset))
}

// SeedRank returns nil if there is no seed.
func (d Dir) SeedRank() (*Rank, error) {
	text, err := config.ReadAtMost(d.rankFile(), 100)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	var rank Rank
	if err == nil {
		_, err = fmt.Sscanf(string(text), rankFormat, &rank.Epoch, &rank.Offset)
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", d.rankFile(), err)
	}
	return &rank, nil
}

// DropSeed removes the rank first, so that no part of a seed is taken for the whole.
func (d Dir) DropSeed() error {
	if err := os.Remove(d.rankFile()); err == nil {
		if err := (vfs.OS{}).SyncDir(d.SeedDir()); err != nil {
			return err
		}
	}
	return os.RemoveAll(d.SeedDir())
}

// Overwrite writes a small file where it lies, which needs no room on a disk that has filled since the last time.
func Overwrite(path string, data []byte) error {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE, 0o600)
	if err != nil {
		return err
	}
	_, err = file.Write(data)
	return errors.Join(err, file.Truncate(int64(len(data))), file.Close())
}
