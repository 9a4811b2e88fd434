package journal

import (
	"bytes"
	"cmp"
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

// Damage is a stretch of a file that cannot be read, although a later write says that it was on disk.
type Damage struct {
	Path             string
	Position, Length int64
}

func (d Damage) String() string {
	return fmt.Sprintf("%d bytes at position %d of %s", d.Length, d.Position, d.Path)
}

// Stored is an entry as it is found in a file. Its batches are valid until the visit returns.
type Stored struct {
	Entry
	Path string
	// BatchesAt is the position of the batches in that file.
	BatchesAt int64
}

// Scan visits the entries of a log directory's journal in the order written, and changes nothing.
// The writes that were under way at a crash may be torn. That is no damage, as they were never acknowledged.
func Scan(fsys vfs.FS, dir string, visit func(Stored) error) (damage []Damage, err error) {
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
		r := &reader{fs: fsys, path: path, window: window{file: file}}
		if found, err := r.start(); err != nil {
			return nil, fmt.Errorf("%s: %w", path, err)
		} else if found {
			readers = append(readers, r)
		}
	}
	slices.SortFunc(readers, func(a, b *reader) int { return cmp.Compare(a.generation, b.generation) })
	for _, r := range readers {
		if err := r.visitAll(visit); err != nil {
			return nil, err
		}
		info, err := r.file.Stat()
		if err != nil {
			return nil, err
		}
		damage = append(damage, r.damage(info.Size)...)
	}
	return damage, nil
}

// Exists reports whether both files are there and begin as a journal's do. After [Reset], no crash can change that.
func Exists(fsys vfs.FS, dir string) bool {
	const mark = "MRJ" // What magic and spentMark share, and so what a torn write leaves.
	for _, name := range logdir.JournalFiles {
		start := make([]byte, len(mark))
		err := vfs.With(fsys, filepath.Join(dir, name), os.O_RDONLY, func(f vfs.File) error {
			_, err := f.ReadAt(start, 0)
			return err
		})
		if err != nil || string(start) != mark {
			return false
		}
	}
	return true
}

// reader yields the frames of a file's latest generation. Behind them lies what is left of earlier ones.
//
// There, and after damage, a block may begin with a client's bytes. Those cannot pass for a frame, because
// no client knows the generation or a token.
type reader struct {
	fs   vfs.FS
	path string
	window

	generation uint64
	readTo     int64 // The end of the last frame that was intact.
	known      extent
	unread     []Damage // The stretches between intact frames.
}

// start learns the generation, unless the file holds nothing.
func (r *reader) start() (found bool, err error) {
	first, err := r.peek(frameHeaderSize)
	if err != nil || bytes.HasPrefix(first, []byte(spentMark)) {
		return false, err
	}
	if h, ok := parseHeader(first); ok {
		r.generation = h.generation
		return true, nil
	}
	if err := checkVersion(first); err != nil {
		return false, err
	}
	return r.findGeneration()
}

// findGeneration is for a file whose first header is damaged, or was torn. It stops at a frame that names a token.
func (r *reader) findGeneration() (found bool, err error) {
	for {
		h, found, err := r.findHeader()
		if !found {
			return false, err
		}
		frame, err := r.peek(h.length)
		if err != nil {
			return false, err
		}
		if entries, intact := h.entriesOf(frame); intact && r.namesToken(entries) {
			r.generation = h.generation
			return true, nil
		}
		r.skip(wholeBlocks(h.length))
	}
}

func (r *reader) namesToken(entries []byte) bool {
	for e, rest, ok := nextEntry(entries); ok; e, rest, ok = nextEntry(rest) {
		if _, err := r.fs.Stat(e.Token.Path(filepath.Join(filepath.Dir(r.path), e.Partition.String()))); err == nil {
			return true
		}
	}
	return false
}

// findHeader goes on to the next block that begins with a header, of whatever generation.
func (r *reader) findHeader() (h header, found bool, err error) {
	for ; ; r.skip(vfs.BlockSize) {
		data, err := r.peek(frameHeaderSize)
		if err != nil || len(data) == 0 {
			return h, false, err
		}
		if h, ok := parseHeader(data); ok {
			return h, true, nil
		}
	}
}

func (r *reader) visitAll(visit func(Stored) error) error {
	// It reads to the end, as a write that the disk has lost leaves an earlier generation's frame among the latest.
	for {
		h, found, err := r.findHeader()
		switch {
		case !found:
			return err
		case h.generation != r.generation:
			r.skip(vfs.BlockSize)
		default:
			if err := r.visitFrame(h, visit); err != nil {
				return err
			}
			r.skip(wholeBlocks(h.length))
		}
	}
}

func (r *reader) visitFrame(h header, visit func(Stored) error) error {
	frame, err := r.peek(h.length)
	if err != nil {
		return err
	}
	end := r.position + int64(wholeBlocks(h.length))
	r.known = extent{max(r.known.confirmed, h.confirmed), max(r.known.size, h.size)}
	rest, intact := h.entriesOf(frame)
	if !intact {
		return nil
	}
	r.noteUnread(r.position)
	for len(rest) > 0 {
		r.readTo = r.position + int64(h.length-len(rest))
		e, after, ok := nextEntry(rest)
		if !ok {
			r.noteUnread(end)
			r.known.confirmed = max(r.known.confirmed, end) // No torn write leaves a checksum that holds.
			break
		}
		rest = after
		at := r.position + int64(h.length-len(rest)-len(e.Batches))
		if err := visit(Stored{Entry: e, Path: r.path, BatchesAt: at}); err != nil {
			return err
		}
	}
	r.readTo = end
	return nil
}

func (r *reader) noteUnread(below int64) {
	if below > r.readTo {
		r.unread = append(r.unread, Damage{Path: r.path, Position: r.readTo, Length: below - r.readTo})
	}
}

// damage follows the last frame, and returns what the file has lost of all that its frames say it had.
func (r *reader) damage(size int64) []Damage {
	r.noteUnread(min(r.known.confirmed, size))
	lost := slices.DeleteFunc(r.unread, func(d Damage) bool { return d.Position >= r.known.confirmed })
	if size < r.known.size {
		lost = append(lost, Damage{Path: r.path, Position: size, Length: r.known.size - size})
	}
	return lost
}

// window reads a file forwards, in large pieces.
type window struct {
	file     vfs.File
	position int64
	buffer   []byte
	ahead    []byte // The part of buffer that has the file from position on.
	atEnd    bool
}

// peek returns the next n bytes, or fewer at the end of the file. They are valid until the next call.
func (w *window) peek(n int) ([]byte, error) {
	if len(w.ahead) < n && !w.atEnd {
		const readAhead = 256 << 10
		if n > len(w.buffer) {
			w.buffer = make([]byte, max(2*n, readAhead))
		}
		kept := copy(w.buffer, w.ahead)
		read, err := w.file.ReadAt(w.buffer[kept:], w.position+int64(kept))
		w.atEnd = errors.Is(err, io.EOF)
		if err != nil && !w.atEnd {
			return nil, err
		}
		w.ahead = w.buffer[:kept+read]
	}
	return w.ahead[:min(n, len(w.ahead))], nil
}

func (w *window) skip(n int) {
	w.ahead = w.ahead[min(n, len(w.ahead)):]
	w.position += int64(n)
}
