package scrub

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"io"
	"os"
	"syscall"

	"github.com/millrace-broker/millrace/internal/vfs"
)

const (
	// readBytes is the most that one read asks of the disk, so that a producer's sync does not wait long behind it.
	readBytes = 128<<10 + 2*vfs.BlockSize
	// openCost is what opening a file counts as, in bytes, so that many small logs are paced too.
	openCost = 8 << 10
	// maxBadBlocks bounds the time spent on finding out just which blocks of a failing disk are unreadable.
	maxBadBlocks = 64
	// filler stands in for unreadable bytes. It fails their batch's checksum, and looks like no header.
	filler = 0xdb
)

// uncached opens files whose reads go to the disk, and leave the page cache as it is. It is for one goroutine.
type uncached struct {
	vfs.FS
	ctx    context.Context // Reads fail once it has ended.
	buffer []byte
	cost   int64 // The bytes read so far.
	// blamed is set once an open or a read has failed with an error that blames the file.
	blamed bool
}

// Open implements vfs.FS, for reading only.
func (u *uncached) Open(path string, _ int) (vfs.File, error) {
	u.cost += openCost
	f, err := u.FS.Open(path, os.O_RDONLY|vfs.Direct)
	if blamesFile(err) { // As with a read, one failure condemns nothing.
		f, err = u.FS.Open(path, os.O_RDONLY|vfs.Direct)
	}
	if err != nil {
		u.blamed = u.blamed || blamesFile(err)
		return nil, err
	}
	return &uncachedFile{File: f, disk: u}, nil
}

type uncachedFile struct {
	vfs.File
	disk *uncached
}

// ReadAt implements io.ReaderAt with reads of whole blocks.
func (f *uncachedFile) ReadAt(p []byte, position int64) (n int, err error) {
	u := f.disk
	if u.buffer == nil {
		u.buffer = vfs.AlignedBuffer(readBytes)
	}
	for n < len(p) {
		if err := u.ctx.Err(); err != nil {
			return n, err
		}
		at := position + int64(n)
		skip := int(at % vfs.BlockSize)
		blocks := u.buffer[:min((skip+len(p)-n+vfs.BlockSize-1)&^(vfs.BlockSize-1), readBytes)]
		u.cost += int64(len(blocks))
		got, err := f.File.ReadAt(blocks, at-int64(skip))
		n += copy(p[n:], blocks[min(skip, got):got])
		if got%vfs.BlockSize != 0 && errors.Is(err, syscall.EINVAL) {
			err = io.EOF // After a short read, package os asks for the rest, which does not begin at a block.
		}
		if err != nil && n < len(p) {
			u.blamed = u.blamed || blamesFile(err)
			return n, err
		}
	}
	return n, nil
}

// tolerant reads filler where a file cannot be read, so that what lies around a bad block is still found.
type tolerant struct {
	file      io.ReaderAt
	badBlocks int
	failure   error // The first.
}

// ReadAt implements io.ReaderAt.
func (t *tolerant) ReadAt(p []byte, position int64) (int, error) {
	n, err := t.file.ReadAt(p, position)
	if !blamesFile(err) {
		return n, err
	}
	for n < len(p) {
		at := position + int64(n)
		block := p[n:min(n+int(vfs.BlockSize-at%vfs.BlockSize), len(p))]
		if t.badBlocks >= maxBadBlocks {
			block = p[n:]
		}
		if _, err := t.file.ReadAt(block, at); blamesFile(err) {
			t.badBlocks++
			t.failure = cmp.Or(t.failure, err)
			copy(block, bytes.Repeat([]byte{filler}, len(block)))
		} else if err != nil {
			return n, err
		}
		n += len(block)
	}
	return n, nil
}

// blamesFile reports whether err is the disk's or the file system's word that data is lost.
func blamesFile(err error) bool {
	return errors.Is(err, syscall.EIO) || errors.Is(err, syscall.EBADMSG) || errors.Is(err, syscall.EILSEQ)
}
