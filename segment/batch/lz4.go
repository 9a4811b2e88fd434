package batch

import (
	"encoding/binary"
	"errors"
	"math/bits"
	"slices"

	"github.com/pierrec/lz4/v4"
)

// The lz4 frame is handled here and only its blocks by the library, whose frame
// reader accepts frames that Kafka's consumers refuse, refuses the header
// checksum of magic 0 (KAFKA-3160), and copies every block once more.
const (
	lz4Magic = 0x184d2204

	lz4Version1       = 0x40
	lz4Independent    = 0x20
	lz4BlockChecksums = 0x10
	lz4ContentSize    = 0x08
	lz4ContentSum     = 0x04
	lz4OptionalFlags  = lz4BlockChecksums | lz4ContentSize | lz4ContentSum

	lz4StoredBlock = 1 << 31
	lz4MaxRatio    = 255

	// What we write, as Kafka does: blocks of 64 KiB.
	lz4BlockSize     = 64 << 10
	lz4BlockSizeCode = 0x40
	// Kafka's default level selects the fast compressor, every other one the thorough.
	lz4DefaultLevel = 9
)

var (
	le = binary.LittleEndian

	errLZ4Short = errors.New("the frame is cut short")
)

type lz4Frame struct {
	flags        byte
	maxBlockSize int
}

func cutLZ4Header(src []byte, magic int8) (frame lz4Frame, rest []byte, err error) {
	if len(src) < 7 || le.Uint32(src) != lz4Magic {
		return frame, nil, errors.New("not an lz4 frame")
	}
	flags, sizeCode := src[4], src[5]
	if flags&^lz4OptionalFlags != lz4Version1|lz4Independent {
		return frame, nil, errors.New("the frame must be of version 1, with independent blocks and no dictionary")
	}
	if sizeCode&^0x30 != lz4BlockSizeCode {
		return frame, nil, errors.New("unknown block size")
	}
	end := 6
	if flags&lz4ContentSize != 0 {
		end += 8
	}
	if len(src) <= end {
		return frame, nil, errLZ4Short
	}
	if magic > 0 && src[end] != byte(xxhash32(src[4:end])>>8) {
		return frame, nil, errors.New("wrong header checksum")
	}
	return lz4Frame{flags: flags, maxBlockSize: 1 << (8 + 2*(sizeCode>>4))}, src[end+1:], nil
}

// decodeLZ4 skips the content checksum, as Kafka does: the CRC covers the frame.
func decodeLZ4(dst, src []byte, magic int8, budget int) ([]byte, error) {
	frame, src, err := cutLZ4Header(src, magic)
	for err == nil {
		if len(src) < 4 {
			return dst, errLZ4Short
		}
		if le.Uint32(src)&^lz4StoredBlock == 0 {
			return dst, frame.checkEnd(src[4:])
		}
		dst, src, err = frame.decodeBlock(dst, src, budget)
	}
	return dst, err
}

func (f lz4Frame) checkEnd(trailer []byte) error {
	want := 0
	if f.flags&lz4ContentSum != 0 {
		want = 4
	}
	switch {
	case len(trailer) < want:
		return errLZ4Short
	case len(trailer) > want:
		return errors.New("stray bytes after the frame")
	}
	return nil
}

func (f lz4Frame) decodeBlock(dst, src []byte, budget int) (_, rest []byte, err error) {
	word := le.Uint32(src)
	size := int(word &^ lz4StoredBlock)
	if size > f.maxBlockSize {
		return dst, nil, errors.New("a block is larger than the frame allows")
	}
	if size > len(src)-4 {
		return dst, nil, errLZ4Short
	}
	block, rest := src[4:4+size], src[4+size:]
	if f.flags&lz4BlockChecksums != 0 {
		if len(rest) < 4 || le.Uint32(rest) != xxhash32(block) {
			return dst, nil, errors.New("wrong block checksum")
		}
		rest = rest[4:]
	}
	left := budget - len(dst)
	if word&lz4StoredBlock != 0 {
		if size > left {
			return dst, nil, errOverBudget
		}
		return append(grow(dst, size, budget), block...), rest, nil
	}
	// A block does not declare its size, so it gets all the room it could need.
	room := min(f.maxBlockSize, lz4MaxRatio*size)
	dst = grow(dst, room, budget)
	n, err := lz4.UncompressBlock(block, dst[len(dst):len(dst)+room])
	if err != nil {
		return dst, nil, err
	}
	if n > left {
		return dst, nil, errOverBudget
	}
	return dst[:len(dst)+n], rest, nil
}

func appendLZ4(dst, src []byte, level int, magic int8) []byte {
	summed := len(dst)
	if magic > 0 {
		summed += 4
	}
	dst = append(le.AppendUint32(dst, lz4Magic), lz4Version1|lz4Independent, lz4BlockSizeCode)
	dst = append(dst, byte(xxhash32(dst[summed:])>>8))
	for block := range slices.Chunk(src, lz4BlockSize) {
		dst = slices.Grow(dst, 4+lz4.CompressBlockBound(len(block)))
		n := compressLZ4Block(dst[len(dst)+4:cap(dst)], block, level)
		if n == 0 || n >= len(block) {
			dst = append(le.AppendUint32(dst, uint32(len(block))|lz4StoredBlock), block...)
			continue
		}
		dst = le.AppendUint32(dst, uint32(n))
		dst = dst[:len(dst)+n]
	}
	return le.AppendUint32(dst, 0)
}

func compressLZ4Block(dst, block []byte, level int) int {
	if level <= 0 || level == lz4DefaultLevel {
		return must(lz4.CompressBlock(block, dst, nil))
	}
	searchDepth := lz4.CompressionLevel(1) << (min(level, 17) - 1)
	return must(lz4.CompressBlockHC(block, dst, searchDepth, nil, nil))
}

// xxhash32 is the frame format's checksum, with seed 0. The library keeps its own internal.
func xxhash32(p []byte) uint32 {
	const prime1, prime2, prime3, prime4, prime5 = 2654435761, 2246822519, 3266489917, 668265263, 374761393
	h := uint32(len(p))
	if len(p) < 16 {
		h += prime5
	} else {
		lanes := [4]uint32{(prime1 + prime2) % (1 << 32), prime2, 0, 1<<32 - prime1}
		for ; len(p) >= 16; p = p[16:] {
			for i := range lanes {
				lanes[i] = bits.RotateLeft32(lanes[i]+le.Uint32(p[4*i:])*prime2, 13) * prime1
			}
		}
		for i, turn := range [4]int{1, 7, 12, 18} {
			h += bits.RotateLeft32(lanes[i], turn)
		}
	}
	for ; len(p) >= 4; p = p[4:] {
		h = bits.RotateLeft32(h+le.Uint32(p)*prime3, 17) * prime4
	}
	for _, c := range p {
		h = bits.RotateLeft32(h+uint32(c)*prime5, 11) * prime1
	}
	h = (h ^ h>>15) * prime2
	h = (h ^ h>>13) * prime3
	return h ^ h>>16
}
