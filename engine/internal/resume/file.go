package resume

import (
	"math"
	"os"
	"sync"

	"github.com/millrace-broker/millrace/engine/internal/segments"
	"github.com/millrace-broker/millrace/internal/logdir"
	"github.com/millrace-broker/millrace/internal/vfs"
)

// File is where a log keeps its one point.
//
// Its name ends in ".deleted". Kafka and the releases of Millrace that do not know it remove such
// files before they change a log, so a point that is still there describes indexes that we wrote.
type File struct {
	Backlog

	// Mutex is held from drafting a point until it is saved, and by whoever cuts, renames or closes the log.
	// It comes after the log's upkeep and before its other locks, and guards end.
	sync.Mutex
	segments *segments.Set
	// end is the highest offset that the file may vouch for, on disk or in the kernel's cache. It is 0 without a file.
	end int64
}

// NewFile returns that of a log without a point, and does not touch the disk.
func NewFile(set *segments.Set) *File { return &File{segments: set} }

func (f *File) path() string { return f.segments.Path(0, logdir.ResumeSuffix) }

// Read adopts a file that exists. If it holds no point, the error matches logdir.ErrMalformed.
func (f *File) Read() (*Point, error) {
	f.end = math.MaxInt64
	var data []byte
	err := vfs.With(f.segments.FS, f.path(), os.O_RDONLY, func(file vfs.File) (err error) {
		data, err = read(file)
		return err
	})
	if err != nil {
		return nil, err
	}
	p, err := decode(data)
	if err == nil {
		f.end = max(p.End, 1)
	}
	return p, err
}

// Save durably replaces the point, once all that it vouches for is on disk.
// It overwrites the file in place, which takes one sync where a rename would take two.
func (f *File) Save(p *Point) error {
	data, isNew := p.encode(), f.end == 0
	err := vfs.With(f.segments.FS, f.path(), os.O_WRONLY|os.O_CREATE, func(file vfs.File) error {
		f.end = max(f.end, p.End)
		if _, err := file.WriteAt(data, 0); err != nil {
			return err
		}
		return file.Sync()
	})
	f.pointBytes.Store(int64(len(data)))
	if err != nil || !isNew {
		return err
	}
	return f.segments.SyncDir()
}

// DropAbove durably withdraws the point if it vouches for anything from offset on.
func (f *File) DropAbove(offset int64) error {
	if f.end <= offset {
		return nil
	}
	// The file is emptied first: if the process dies in between, the next one sees that there is work left.
	if err := vfs.With(f.segments.FS, f.path(), os.O_WRONLY|os.O_CREATE|os.O_TRUNC, vfs.File.Sync); err != nil {
		return err
	}
	f.end = 0
	return f.segments.FS.Remove(f.path())
}

// Drop durably withdraws any point.
func (f *File) Drop() error { return f.DropAbove(0) }
