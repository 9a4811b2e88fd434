// Package keymap remembers the latest offset of each record key, in bounded memory.
//
// A key is kept as a 128-bit digest under seeds drawn at random for each map, so
// that a producer cannot aim for a collision. A Map is for one goroutine.
package keymap

import (
	"hash/maphash"
	"math"
	"math/bits"
)

// slotSize is the memory that one key takes at a load factor of 1.
const slotSize = 20

// slot holds words of 32 bits so that it needs no padding.
type slot struct {
	digest [4]uint32
	// distance is the offset less the map's base, plus one. Zero marks a free slot.
	distance uint32
}

// Map is an open-addressed hash table of fixed size.
type Map struct {
	seeds [2]maphash.Seed
	slots []slot
	base  int64
	room  int
}

// New returns a map for up to keys keys at offsets from base on. It takes no
// more than maxBytes, and holds at least one key.
func New(base, keys, maxBytes int64, loadFactor float64) *Map {
	loadFactor = min(loadFactor, 0.95)
	roomy := float64(keys+1) / min(loadFactor, 0.5) // Where memory allows, probes are short.
	slots := max(int64(min(float64(maxBytes/slotSize), roomy)), 2)
	return &Map{
		seeds: [2]maphash.Seed{maphash.MakeSeed(), maphash.MakeSeed()},
		slots: make([]slot, slots),
		base:  base,
		room:  max(int(float64(slots)*loadFactor), 1),
	}
}

// find returns the key's slot, or the free one where it belongs.
func (m *Map) find(key []byte) (*slot, [4]uint32) {
	high, low := maphash.Bytes(m.seeds[0], key), maphash.Bytes(m.seeds[1], key)
	digest := [4]uint32{uint32(high >> 32), uint32(high), uint32(low >> 32), uint32(low)}
	i, _ := bits.Mul64(high, uint64(len(m.slots)))
	for {
		if s := &m.slots[i]; s.distance == 0 || s.digest == digest {
			return s, digest
		}
		if i++; i == uint64(len(m.slots)) {
			i = 0
		}
	}
}

// Put records a key's offset. It returns false, and changes nothing, if the map
// is full or the offset too far from its base.
func (m *Map) Put(key []byte, offset int64) bool {
	if offset < m.base || offset-m.base >= math.MaxUint32 {
		return false
	}
	s, digest := m.find(key)
	if s.distance == 0 {
		if m.room == 0 {
			return false
		}
		m.room--
	}
	*s = slot{digest: digest, distance: uint32(offset-m.base) + 1}
	return true
}

// Latest returns the offset last put for a key, or -1.
func (m *Map) Latest(key []byte) int64 {
	s, _ := m.find(key)
	if s.distance == 0 {
		return -1
	}
	return m.base + int64(s.distance) - 1
}
