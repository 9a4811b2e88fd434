package repair

import (
	"bufio"
	"bytes"
	"errors"
	"io"
	"io/fs"
	"math"
	"os"

	"github.com/millrace-broker/millrace/internal/vfs"
)

const maxChunk = 256 << 10

var errTornEntry = errors.New("the file ends inside an entry")

// entries reads an index file from front to back.
type entries struct {
	path     string
	file     vfs.File
	reader   *bufio.Reader
	current  []byte
	position int64 // of current
	done     bool
	// used is the size of the whole entries before any padding. Kafka preallocates
	// the indexes of an active segment, with zeros.
	used   int64
	padded bool
	torn   bool  // the file ends inside an entry
	err    error // may be fs.ErrNotExist
}

// openEntries leaves the cursor before the first entry.
func openEntries(fsys vfs.FS, path string, entrySize int) *entries {
	e := &entries{path: path, current: make([]byte, entrySize), position: int64(-entrySize)}
	e.file, e.err = fsys.Open(path, os.O_RDONLY)
	if e.err != nil {
		e.done = true
		return e
	}
	e.reader = bufio.NewReaderSize(io.NewSectionReader(e.file, 0, math.MaxInt64), 16<<10)
	e.err = e.measure()
	e.done = e.err != nil
	return e
}

func (e *entries) measure() error {
	info, err := e.file.Stat()
	if err != nil {
		return err
	}
	nonZero, entrySize := info.Size, int64(len(e.current))
	for step := int64(64); nonZero > 0; step = min(16*step, maxChunk) {
		chunk := make([]byte, min(step, nonZero))
		nonZero -= int64(len(chunk))
		if _, err := e.file.ReadAt(chunk, nonZero); err != nil {
			return err
		}
		if !vfs.AllZeros(chunk) {
			nonZero += int64(len(bytes.TrimRight(chunk, "\x00")))
			break
		}
	}
	e.used = min(nonZero+entrySize-1, info.Size) / entrySize * entrySize
	e.padded, e.torn = e.used+entrySize <= info.Size, info.Size%entrySize != 0
	return nil
}

func (e *entries) advance() bool {
	e.position += int64(len(e.current))
	if !e.done && e.position < e.used {
		_, e.err = io.ReadFull(e.reader, e.current)
	}
	e.done = e.done || e.position >= e.used || e.err != nil
	return !e.done
}

func (e *entries) close() {
	if e.file != nil {
		_ = e.file.Close() // It was only read.
	}
}

// lastEntry returns nil if an index has no entry or no file.
func lastEntry(fsys vfs.FS, path string, entrySize int) ([]byte, error) {
	e := openEntries(fsys, path, entrySize)
	defer e.close()
	if e.err != nil || e.used == 0 {
		return nil, ignoreMissing(e.err)
	}
	_, err := e.file.ReadAt(e.current, e.used-int64(entrySize))
	return e.current, err
}

func ignoreMissing(err error) error {
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}
