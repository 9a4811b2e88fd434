package salvage

import (
	"bufio"
	"bytes"
	"errors"
	"io"
	"math"
	"os"

	"github.com/millrace-broker/millrace/internal/vfs"
)

const maxChunk = 256 << 10

// ErrTornEntry describes an index whose Entries are Torn.
var ErrTornEntry = errors.New("the file ends inside an entry")

// Entries reads an index file from front to back.
type Entries struct {
	Current  []byte
	Position int64 // Of Current.
	// Used is the size of the whole entries before any padding. Kafka preallocates
	// the indexes of an active segment, with zeros.
	Used int64
	Torn bool  // The file ends inside an entry.
	Err  error // It may be fs.ErrNotExist.

	path   string
	file   vfs.File
	reader *bufio.Reader
	done   bool
	padded bool
}

// OpenEntries leaves the cursor before the first entry.
func OpenEntries(fsys vfs.FS, path string, entrySize int) *Entries {
	e := &Entries{path: path, Current: make([]byte, entrySize), Position: int64(-entrySize)}
	e.file, e.Err = fsys.Open(path, os.O_RDONLY)
	if e.Err != nil {
		e.done = true
		return e
	}
	e.reader = bufio.NewReaderSize(io.NewSectionReader(e.file, 0, math.MaxInt64), 16<<10)
	e.Err = e.measure()
	e.done = e.Err != nil
	return e
}

func (e *Entries) measure() error {
	info, err := e.file.Stat()
	if err != nil {
		return err
	}
	nonZero, entrySize := info.Size, int64(len(e.Current))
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
	e.Used = min(nonZero+entrySize-1, info.Size) / entrySize * entrySize
	e.padded, e.Torn = e.Used+entrySize <= info.Size, info.Size%entrySize != 0
	return nil
}

// Advance moves to the next entry, if there is one.
func (e *Entries) Advance() bool {
	e.Position += int64(len(e.Current))
	if !e.done && e.Position < e.Used {
		_, e.Err = io.ReadFull(e.reader, e.Current)
	}
	e.done = e.done || e.Position >= e.Used || e.Err != nil
	return !e.done
}

// Close releases the file.
func (e *Entries) Close() {
	if e.file != nil {
		_ = e.file.Close() // It was only read.
	}
}

// LastEntry returns nil if an index has no entry or no file.
func LastEntry(fsys vfs.FS, path string, entrySize int) ([]byte, error) {
	e := OpenEntries(fsys, path, entrySize)
	defer e.Close()
	if e.Err != nil || e.Used == 0 {
		return nil, vfs.IgnoreMissing(e.Err)
	}
	_, err := e.file.ReadAt(e.Current, e.Used-int64(entrySize))
	return e.Current, err
}
