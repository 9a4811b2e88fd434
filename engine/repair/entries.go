package repair

import (
	"bufio"
	"errors"
	"io"
	"io/fs"
	"math"
	"os"
	"slices"

	"github.com/millrace-broker/millrace/internal/vfs"
)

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
	if e.file, e.err = fsys.Open(path, os.O_RDONLY); e.err != nil {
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
	var chunk []byte
	nonZero, entrySize := info.Size, int64(len(e.current))
	for step := int64(64); nonZero > 0; step = min(16*step, chunkSize) {
		chunk = slices.Grow(chunk[:0], int(step))[:min(step, nonZero)]
		if _, err := e.file.ReadAt(chunk, nonZero-int64(len(chunk))); err != nil {
			return err
		}
		kept := len(trimZeros(chunk))
		if nonZero -= int64(len(chunk) - kept); kept > 0 {
			break
		}
	}
	e.used = min(nonZero+entrySize-1, info.Size) / entrySize * entrySize
	e.padded, e.torn = e.used+entrySize <= info.Size, info.Size%entrySize != 0
	return nil
}

func (e *entries) advance() bool {
	if e.position += int64(len(e.current)); !e.done && e.position < e.used {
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

func trimZeros(data []byte) []byte {
	if vfs.AllZeros(data) {
		return nil
	}
	for data[len(data)-1] == 0 {
		data = data[:len(data)-1]
	}
	return data
}

// lastEntry returns nil if an index has no entry or no file.
func lastEntry(fsys vfs.FS, path string, entrySize int) ([]byte, error) {
	e := openEntries(fsys, path, entrySize)
	defer e.close()
	if errors.Is(e.err, fs.ErrNotExist) {
		return nil, nil
	} else if e.err != nil {
		return nil, e.err
	}
	if e.used < int64(entrySize) {
		return nil, nil
	}
	_, err := e.file.ReadAt(e.current, e.used-int64(entrySize))
	if err != nil {
		return nil, err
	}
	return e.current, nil
}
