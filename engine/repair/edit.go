package repair

import (
	"errors"
	"fmt"
	"os"

	"github.com/millrace-broker/millrace/internal/vfs"
	"github.com/millrace-broker/millrace/segment"
)

const chunkSize = 256 << 10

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
	err = vfs.With(p.fs, f.path, os.O_RDONLY, func(old vfs.File) error {
		for _, e := range edits {
			if err := p.saveCut(old, e); err != nil {
				return err
			}
		}
		if inPlace {
			return nil
		}
		return p.draft(f.path, func(out vfs.File) error { return copyEdited(out, old, f.size, edits) })
	})
	if vfs.IsFull(err) {
		return fmt.Errorf("%w; repairing %s may take up to %d bytes: free some, for instance with `millrace log trim`", err, f.path, f.size)
	} else if err != nil {
		return err
	}
	changed := f.path
	if !inPlace {
		changed += workSuffix
		if err := vfs.With(p.fs, changed, os.O_RDONLY, vfs.File.Sync); err != nil {
			return err
		}
	}
	if err := p.remove(f.sibling(segment.OffsetIndexSuffix), f.sibling(segment.TimeIndexSuffix)); err != nil {
		return err
	}
	if inPlace {
		err = vfs.With(p.fs, f.path, os.O_RDWR, func(file vfs.File) error { return editInPlace(file, f.size, edits) })
	}
	// Retention goes by this time when the records have none.
	if err == nil {
		err = p.fs.SetModTime(changed, info.ModTime)
	}
	if err != nil || inPlace {
		return err
	}
	return p.publish(f.path)
}

func (p *partition) saveCut(from vfs.File, e edit) error {
	if e.saveAs == "" {
		return nil
	}
	err := p.draft(e.saveAs, func(out vfs.File) error { return copyRange(out, 0, from, e.position, e.size) })
	if err != nil {
		return err
	}
	return p.publish(e.saveAs)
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

func copyEdited(out, old vfs.File, size int64, edits []edit) error {
	var from, to int64
	for _, e := range edits {
		if err := copyRange(out, to, old, from, e.position-from); err != nil {
			return err
		}
		to += e.position - from
		if _, err := out.WriteAt(e.with, to); err != nil {
			return err
		}
		from, to = e.position+e.size, to+int64(len(e.with))
	}
	return copyRange(out, to, old, from, size-from)
}

func copyRange(out vfs.File, to int64, in vfs.File, from, size int64) error {
	return eachChunk(in, from, size, func(chunk []byte, at int64) error {
		_, err := out.WriteAt(chunk, to+at)
		return err
	})
}

// eachChunk shows a range of a file in pieces, each with its place in the range.
func eachChunk(f vfs.File, position, size int64, use func(chunk []byte, at int64) error) error {
	buffer := make([]byte, min(size, chunkSize))
	for at := int64(0); at < size; at += chunkSize {
		chunk := buffer[:min(size-at, chunkSize)]
		if _, err := f.ReadAt(chunk, position+at); err != nil {
			return err
		}
		if err := use(chunk, at); err != nil {
			return err
		}
	}
	return nil
}

// draft writes the file that publish will put at path. If it fails it leaves none.
func (p *partition) draft(path string, write func(vfs.File) error) error {
	if err := vfs.With(p.fs, path+workSuffix, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, write); err != nil {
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
