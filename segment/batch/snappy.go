package batch

import (
	"bytes"
	"errors"
	"slices"

	"github.com/klauspost/compress/snappy"
)

// Producers send either one raw snappy block or snappy-java's stream: this
// header (a magic and two versions), then blocks with an i32 length each. The
// library's reader for that stream trusts declared lengths and accepts
// extensions that consumers cannot read, so the framing is walked here.
const (
	snappyStreamHeader = "\x82SNAPPY\x00\x00\x00\x00\x01\x00\x00\x00\x01"
	snappyMagicSize    = 8
	snappyBlockSize    = 32 << 10
	// A 3-byte copy yields at most 64 bytes.
	snappyMaxRatio = 22
)

func isSnappyStream(src []byte) bool {
	return len(src) >= len(snappyStreamHeader) && bytes.HasPrefix(src, []byte(snappyStreamHeader[:snappyMagicSize]))
}

func decodeSnappy(dst, src []byte, budget int) (_ []byte, err error) {
	if !isSnappyStream(src) {
		return decodeSnappyBlock(dst, src, budget)
	}
	for len(src) > 0 && err == nil {
		if isSnappyStream(src) { // streams may follow one another
			src = src[len(snappyStreamHeader):]
			continue
		}
		block, rest, ok := cutLegacyBytes(src)
		if !ok {
			return dst, errors.New("the stream ends inside a block")
		}
		dst, err = decodeSnappyBlock(dst, block, budget)
		src = rest
	}
	return dst, err
}

func decodeSnappyBlock(dst, block []byte, budget int) ([]byte, error) {
	n, err := snappy.DecodedLen(block)
	switch {
	case err != nil:
		return dst, err
	case n > budget-len(dst):
		return dst, errOverBudget
	case n > snappyMaxRatio*len(block):
		return dst, errors.New("a block declares more than it can hold")
	}
	dst = grow(dst, n, budget)
	_, err = snappy.DecodeStrict(dst[len(dst):len(dst)+n], block)
	return dst[:len(dst)+n], err
}

func appendSnappy(dst, src []byte) []byte {
	dst = append(dst, snappyStreamHeader...)
	for block := range slices.Chunk(src, snappyBlockSize) {
		dst = slices.Grow(dst, 4+snappy.MaxEncodedLen(len(block)))
		n := len(snappy.Encode(dst[len(dst)+4:cap(dst)], block))
		dst = be.AppendUint32(dst, uint32(n))
		dst = dst[:len(dst)+n]
	}
	return dst
}
