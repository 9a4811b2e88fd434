package journal

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/millrace-broker/millrace/internal/logdir"
	"github.com/millrace-broker/millrace/internal/vfs"
)

// ErrVersion means that a later release wrote the journal.
var ErrVersion = errors.New("the journal has a later format")

// Damage is a stretch of a file that cannot be read, although a later write has succeeded.
type Damage struct {
	Path             string
	Position, Length int64
}

func (d Damage) String() string {
	return fmt.Sprintf("%d bytes at position %d of %s", d.Length, d.Position, d.Path)
}

// Scan visits the entries of a log directory's journal in the order written, and changes nothing.
// An entry's batches are valid until visit returns. A torn last write is no damage, as it was never acknowledged.
func Scan(fsys vfs.FS, dir string, visit func(Entry) error) (damage []Damage, err error) {
	var readers []*reader
	for _, name := range logdir.JournalFiles {
		path := filepath.Join(dir, name)
		file, err := fsys.Open(path, os.O_RDONLY)
		if errors.Is(err, fs.ErrNotExist) {
			continue
		} else if err != nil {
			return nil, err
		}
		defer file.Close() //nolint:errcheck // It is only read.
		r := &reader{path: path, file: file}
		if err := r.start(); err != nil {
			return nil, err
		}
		readers = append(readers, r)
	}
	slices.SortFunc(readers, func(a, b *reader) int { return cmp.Compare(a.generation, b.generation) })
	for _, r := range readers {
		if err := r.visitAll(visit); err != nil {
			return nil, fmt.Errorf("%s: %w", r.path, err)
		}
		damage = append(damage, r.damage...)
	}
	return damage, nil
}

// reader yields the frames of a file's latest generation. Those of earlier ones lie behind them.
type reader struct {
	path string
	file vfs.File

	window   []byte // The file from position on, as far as it has been read.
	position int64
	atEnd    bool

	frame      []byte // The next to visit, or nil.
	generation uint64
	damage     []Damage
}

// peek returns the next n bytes, or fewer at the end of the file.
func (r *reader) peek(n int) ([]byte, error) {
	if len(r.window) < n && !r.atEnd {
		const readAhead = 1 << 20
		grown := make([]byte, n+readAhead)
		kept := copy(grown, r.window)
		read, err := r.file.ReadAt(grown[kept:], r.position+int64(kept))
		if r.atEnd = errors.Is(err, io.EOF); err != nil && !r.atEnd {
			return nil, err
		}
		r.window = grown[:kept+read]
	}
	return r.window[:min(n, len(r.window))], nil
}

func (r *reader) skip(n int) {
	r.window = r.window[min(n, len(r.window)):]
	r.position += int64(n)
}

// start finds the first frame, unless the file is marked as spent.
func (r *reader) start() error {
	first, err := r.peek(vfs.BlockSize)
	if err != nil || bytes.HasPrefix(first, []byte(spentMark)) {
		return err
	}
	return r.advance()
}

// advance finds the next intact frame, and ends at one of another generation.
func (r *reader) advance() error {
	from, first := r.position, r.frame == nil
	for r.frame = nil; ; r.skip(vfs.BlockSize) {
		frame, err := r.peek(frameHeaderSize)
		if err != nil || len(frame) == 0 {
			return err
		}
		length, ok := frameLength(frame)
		if !ok {
			continue
		}
		if frame, err = r.peek(length); err != nil {
			return err
		}
		if len(frame) < length || !isIntact(frame) {
			continue
		}
		generation := binary.BigEndian.Uint64(frame[generationAt:])
		if !first && generation != r.generation {
			return nil
		}
		if version := binary.BigEndian.Uint16(frame[versionAt:]); version != Version {
			return fmt.Errorf("%w, version %d: start the release that wrote it, and stop that cleanly", ErrVersion, version)
		}
		// Before the first frame there may be a torn one of the next generation.
		if !first && r.position > from {
			r.damage = append(r.damage, Damage{Path: r.path, Position: from, Length: r.position - from})
		}
		r.frame, r.generation = frame, generation
		r.skip(wholeBlocks(length))
		return nil
	}
}

func (r *reader) visitAll(visit func(Entry) error) error {
	for r.frame != nil {
		for rest := r.frame[frameHeaderSize:]; len(rest) > 0; {
			e, after, err := nextEntry(rest)
			if err != nil {
				break // The checksum held, so these are a client's bytes in the shape of a frame.
			}
			if err := visit(e); err != nil {
				return err
			}
			rest = after
		}
		if err := r.advance(); err != nil {
			return err
		}
	}
	return nil
}
