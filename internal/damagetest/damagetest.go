// Package damagetest is the table of damage that `millrace log` must find and
// repair. The tests against the engine and against real brokers share it.
//
// It expects a partition that was closed cleanly and has at least four segments
// of 12 KiB or more, with an aborted transaction in the first and no
// transactions after it. It reads batch headers by itself, so as not to depend on
// the code under test.
package damagetest

import (
	"encoding/binary"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

// Offsets is a range that includes First but not End. The zero value is empty.
type Offsets struct{ First, End int64 }

// Has reports whether offset is in the range.
func (o Offsets) Has(offset int64) bool { return o.First <= offset && offset < o.End }

// Damage is one way to harm a partition.
type Damage struct {
	Name string
	// Benign marks a loss that old logs have too, and that verify only notes.
	Benign bool
	apply  func(partition) Offsets
}

// Apply harms the partition in dir, and returns the offsets that are gone for good.
func (d Damage) Apply(tb testing.TB, dir string) Offsets {
	tb.Helper()
	return d.apply(partition{tb: tb, dir: dir})
}

const (
	middle = 2  // the segment that most damage goes to
	last   = -1 // counted from the end
	page   = 4096
)

// Table lists the damage.
var Table = []Damage{
	{Name: "bit in a payload", apply: flip(middle, 3, 70, 0x10, true)},
	{Name: "bit in a record count", apply: flip(middle, 3, 60, 0x01, true)},
	{Name: "bit in a length, beyond the file", apply: flip(middle, 3, 8, 0x10, false)},
	{Name: "bit in a length, within the file", apply: flip(middle, 3, 11, 0x20, false)},
	{Name: "bit in an offset, far", apply: flip(middle, 3, 2, 0x01, false)},
	{Name: "bit in an offset, near", apply: flip(middle, 3, 7, 0x01, false)},
	{Name: "bit in an offset in the last segment", apply: flip(last, 0, 6, 0x40, false)},
	{Name: "bit in the very last offset", apply: flip(last, last, 6, 0x40, false)},
	{Name: "bit in a magic, to 0", apply: flip(middle, 3, 16, 0x02, false)},
	{Name: "bit in a magic, to 130", apply: flip(middle, 3, 16, 0x80, false)},
	{Name: "bit in a leader epoch", apply: flip(middle, 3, 15, 0x40, false)},
	{Name: "zeroed page", apply: func(p partition) Offsets {
		return p.harm(p.file(".log", middle), page, 2*page, func(data []byte) []byte { clear(data[page : 2*page]); return data })
	}},
	{Name: "torn tail", apply: func(p partition) Offsets {
		path := p.file(".log", last)
		size := len(p.read(path))
		return p.harm(path, size-7, size, func(data []byte) []byte { return data[:size-7] })
	}},
	{Name: "zero padding", apply: rewrite(".log", last, pad)},
	{Name: "missing middle segment", apply: removeSegment(".log", ".index", ".timeindex", ".snapshot")},
	{Name: "missing middle log file", apply: removeSegment(".log")},

	{Name: "index deleted", apply: remove(".index", middle)},
	{Name: "index garbled", apply: rewrite(".index", middle, garble)},
	{Name: "index padded", apply: rewrite(".index", middle, pad)},
	{Name: "time index deleted", apply: remove(".timeindex", middle)},
	{Name: "time index garbled", apply: rewrite(".timeindex", middle, garble)},
	{Name: "time index padded", apply: rewrite(".timeindex", middle, pad)},
	{Name: "abort index deleted", apply: remove(".txnindex", 0)},
	{Name: "abort index garbled", apply: rewrite(".txnindex", 0, garble)},
	{Name: "snapshot deleted", apply: remove(".snapshot", last)},
	{Name: "snapshot garbled", apply: rewrite(".snapshot", last, garble)},
	{Name: "epochs deleted", apply: remove("leader-epoch-checkpoint", 0)},
	{Name: "epochs garbled", apply: rewrite("leader-epoch-checkpoint", 0, garble)},
	{Name: "topic id deleted", apply: remove("partition.metadata", 0), Benign: true},
	{Name: "topic id garbled", apply: rewrite("partition.metadata", 0, garble)},
}

func garble(data []byte) []byte {
	for i := len(data) / 2; i < len(data); i++ {
		data[i] ^= 0x5a
	}
	return data
}

func pad(data []byte) []byte { return append(data, make([]byte, 24*page)...) }

func flip(segment, batch, at int, bit byte, lost bool) func(partition) Offsets {
	return func(p partition) Offsets {
		path := p.file(".log", segment)
		at := at + nth(batches(p.read(path)), batch).position
		touched := p.harm(path, at, at+1, func(data []byte) []byte { data[at] ^= bit; return data })
		if !lost {
			return Offsets{}
		}
		return touched
	}
}

func rewrite(suffix string, n int, change func([]byte) []byte) func(partition) Offsets {
	return func(p partition) Offsets {
		path := p.file(suffix, n)
		p.check(os.WriteFile(path, change(p.read(path)), 0o644))
		return Offsets{}
	}
}

func remove(suffix string, n int) func(partition) Offsets {
	return func(p partition) Offsets {
		p.check(os.Remove(p.file(suffix, n)))
		return Offsets{}
	}
}

func removeSegment(suffixes ...string) func(partition) Offsets {
	return func(p partition) Offsets {
		path := p.file(".log", middle)
		all := batches(p.read(path))
		for _, suffix := range suffixes {
			p.check(os.RemoveAll(strings.TrimSuffix(path, ".log") + suffix))
		}
		return Offsets{all[0].First, nth(all, last).End}
	}
}

type partition struct {
	tb  testing.TB
	dir string
}

func (p partition) check(err error) {
	if err != nil {
		p.tb.Fatal(err)
	}
}

func (p partition) read(path string) []byte {
	data, err := os.ReadFile(path)
	p.check(err)
	return data
}

// file returns the nth file whose name ends in suffix.
func (p partition) file(suffix string, n int) string {
	paths, err := filepath.Glob(filepath.Join(p.dir, "*"+suffix))
	p.check(err)
	if len(paths) <= max(n, 0) {
		p.tb.Fatalf("%s has only %d files named *%s", p.dir, len(paths), suffix)
	}
	return nth(paths, n)
}

// harm changes a segment, and returns the offsets of the batches that reach into [from, to).
func (p partition) harm(path string, from, to int, change func([]byte) []byte) (touched Offsets) {
	data := p.read(path)
	for _, b := range batches(data) {
		if b.position <= from {
			touched.First = b.First
		}
		if b.position < to {
			touched.End = b.End
		}
	}
	p.check(os.WriteFile(path, change(data), 0o644))
	return touched
}

type batch struct {
	Offsets
	position int
}

func batches(data []byte) (all []batch) {
	be := binary.BigEndian
	for at := 0; at < len(data); at += 12 + int(be.Uint32(data[at+8:])) {
		first := int64(be.Uint64(data[at:]))
		all = append(all, batch{Offsets{first, first + int64(be.Uint32(data[at+23:])) + 1}, at})
	}
	return all
}

func nth[T any](items []T, n int) T { return items[(n+len(items))%len(items)] }
