package repair

import (
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/millrace-broker/millrace/internal/vfs"
	"github.com/millrace-broker/millrace/segment"
)

// edit replaces a stretch of a segment file.
type edit struct {
	position, size int64
	with           []byte
	saveAs         string // where the old bytes go, if they are worth keeping
}

// applyEdits changes a segment and leaves it without its sparse indexes, so that
// whoever comes next, be it a broker, rebuilds them.
func (p *partition) applyEdits(f segmentFile, edits []edit) error {
	info, err := p.fs.Stat(f.path)
	if err != nil {
		return err
	}
	// A copy is needed only if batches have to move. Otherwise a full disk is no obstacle.
	inPlace := true
	for _, e := range edits {
		inPlace = inPlace && (e.position+e.size == f.size || (e.saveAs == "" && e.size == int64(len(e.with))))
	}
	if err := p.draftEdits(f, edits, inPlace); vfs.IsFull(err) {
		return fmt.Errorf("%w; repairing %s may take up to %d bytes: free some, for instance with `millrace log trim`",
			err, f.path, f.size)
	} else if err != nil {
		return err
	}
	if err := p.remove(f.sibling(segment.OffsetIndexSuffix), f.sibling(segment.TimeIndexSuffix)); err != nil {
		return err
	}
	// The time is kept because retention goes by it when the records have none.
	if inPlace {
		err = vfs.With(p.fs, f.path, os.O_RDWR, func(file vfs.File) error { return editInPlace(file, f.size, edits) })
		return errors.Join(err, p.fs.SetModTime(f.path, info.ModTime))
	}
	if err := p.fs.SetModTime(f.path+workSuffix, info.ModTime); err != nil {
		return err
	}
	return p.publish(f.path)
}

// draftEdits saves the bytes that will be cut and, unless the edits can be made in place, drafts the new file.
func (p *partition) draftEdits(f segmentFile, edits []edit, inPlace bool) error {
	for _, e := range edits {
		if e.saveAs == "" {
			continue
		}
		if err := p.draft(e.saveAs, func(w io.Writer) error { return p.copyFrom(f, w, e.position, e.size) }); err != nil {
			return err
		}
		if err := p.publish(e.saveAs); err != nil {
			return err
		}
	}
	if inPlace {
		return nil
	}
	return p.draft(f.path, func(w io.Writer) error {
		var from int64
		for _, e := range edits {
			if err := p.copyFrom(f, w, from, e.position-from); err != nil {
				return err
			}
			if _, err := w.Write(e.with); err != nil {
				return err
			}
			from = e.position + e.size
		}
		return p.copyFrom(f, w, from, f.size-from)
	})
}

func editInPlace(f vfs.File, size int64, edits []edit) error {
	for _, e := range edits {
		if _, err := f.WriteAt(e.with, e.position); err != nil {
			return err
		}
		if e.position+e.size == size {
			if err := f.Truncate(e.position + int64(len(e.with))); err != nil {
				return err
			}
		}
	}
	return f.Sync()
}

// copyFrom writes a stretch of a segment file to w.
func (p *partition) copyFrom(f segmentFile, w io.Writer, position, size int64) error {
	return vfs.With(p.fs, f.path, os.O_RDONLY, func(file vfs.File) error {
		_, err := io.CopyN(w, io.NewSectionReader(file, position, size), size)
		return err
	})
}

// draft writes and syncs the file that publish will put at path. If it fails it leaves none.
func (p *partition) draft(path string, write func(io.Writer) error) error {
	err := vfs.With(p.fs, path+workSuffix, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, func(f vfs.File) error {
		return errors.Join(write(io.NewOffsetWriter(f, 0)), f.Sync())
	})
	if err != nil {
		return errors.Join(err, vfs.RemoveIfPresent(p.fs, path+workSuffix))
	}
	return nil
}

// publish durably gives drafts their names, in order.
func (p *partition) publish(paths ...string) error {
	for _, path := range paths {
		if err := vfs.With(p.fs, path+workSuffix, os.O_RDONLY, vfs.File.Sync); err != nil {
			return err
		}
		if err := p.fs.Rename(path+workSuffix, path); err != nil {
			return err
		}
		if err := p.fs.SyncDir(p.path); err != nil {
			return err
		}
	}
	return nil
}
