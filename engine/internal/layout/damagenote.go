package layout

import (
	"fmt"
	"net/url"
	"path/filepath"
	"strings"

	"github.com/millrace-broker/millrace/internal/logdir"
	"github.com/millrace-broker/millrace/internal/vfs"
	"github.com/millrace-broker/millrace/segment"
)

// DamageNote lists the holes that are known in a log's segments, in order. Other programs do not update it,
// so an entry holds only while its segment has the same size, and is checked again after each start.
type DamageNote []NotedHole

// NotedHole is a hole, and the segment that has it.
type NotedHole struct {
	Base, Size int64
	segment.Hole
}

// HolesOf returns the holes that are noted for a segment of that size.
func (n DamageNote) HolesOf(base, size int64) (holes []segment.Hole) {
	last := segment.Hole{To: base}
	for _, h := range n {
		if h.Base == base && h.Size == size && h.From >= last.To && h.Position >= last.End {
			holes, last = append(holes, h.Hole), h.Hole
		}
	}
	return holes
}

// Write durably puts the note in a partition's directory. An empty one has no file.
func (n DamageNote) Write(fsys vfs.FS, dir string) error {
	path := filepath.Join(dir, logdir.DamageFile)
	if len(n) == 0 {
		return vfs.RemoveIfPresent(fsys, path)
	}
	return vfs.ReplaceFile(fsys, path, n.encode())
}

func (n DamageNote) encode() []byte {
	data := logdir.AppendHeader(nil, len(n))
	for _, h := range n {
		data = fmt.Appendln(data, h.Base, h.Size, h.From, h.To, h.Position, h.End, url.QueryEscape(h.Cause))
	}
	return data
}

// ReadDamageNote returns an empty note if a partition's directory has no sound one.
func ReadDamageNote(fsys vfs.FS, dir string) DamageNote {
	data, _ := logdir.ReadText(fsys, filepath.Join(dir, logdir.DamageFile)) // The scrubber finds the damage again.
	return decodeDamageNote(data)
}

func decodeDamageNote(data []byte) (n DamageNote) {
	err := logdir.DecodeTable(data, 7, func(fields []string) bool {
		var h NotedHole
		_, err := fmt.Sscan(strings.Join(fields, " "), &h.Base, &h.Size, &h.From, &h.To, &h.Position, &h.End, &h.Cause)
		if err == nil {
			h.Cause, err = url.QueryUnescape(h.Cause)
		}
		n = append(n, h)
		return err == nil && h.Base <= h.From && h.From < h.To && 0 <= h.Position && h.Position < h.End && h.End <= h.Size
	})
	if err != nil {
		return nil
	}
	return n
}
