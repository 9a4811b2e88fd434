package metadatacmd

import (
	"errors"
	"io/fs"
	"os"
	"syscall"

	"github.com/millrace-broker/millrace/internal/metaprops"
	"github.com/millrace-broker/millrace/internal/vfs"
)

// An adoption may be run by root. What it makes goes to the owner of Kafka's meta.properties, who will run the node.

// likeFile is the real file system, except that new files get a model's owner and mode.
type likeFile struct {
	vfs.OS
	model fs.FileInfo
}

// Open implements [vfs.FS].
func (l likeFile) Open(path string, flag int) (vfs.File, error) {
	f, err := l.OS.Open(path, flag)
	if err == nil && flag&os.O_CREATE != 0 {
		// Only root may give files away, and some file systems have no owners.
		owner := l.model.Sys().(*syscall.Stat_t)
		_ = syscall.Fchown(int(f.Fd()), int(owner.Uid), int(owner.Gid))
		_ = syscall.Fchmod(int(f.Fd()), uint32(l.model.Mode().Perm()))
	}
	return f, err
}

func adoptDir(dir string) error {
	model, err := os.Stat(metaprops.Path(dir))
	if err != nil {
		return err
	}
	return metaprops.Adopt(likeFile{model: model}, dir)
}

// handOver gives a tree to the owner of another file, if this process can.
func handOver(tree, modelPath string) error {
	model, err := os.Stat(modelPath)
	if err != nil || os.Geteuid() != 0 {
		return err
	}
	owner := model.Sys().(*syscall.Stat_t)
	root, err := os.OpenRoot(tree) // That owner's links must not lead out of it.
	if err != nil {
		return err
	}
	return errors.Join(fs.WalkDir(root.FS(), ".", func(path string, _ fs.DirEntry, err error) error {
		return errors.Join(err, root.Lchown(path, int(owner.Uid), int(owner.Gid)))
	}), root.Close())
}
