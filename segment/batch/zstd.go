package batch

import (
	"errors"
	"slices"
	"sync"

	"github.com/klauspost/compress/zstd"
)

// maxZstdWindow is the most that the reference decoder, and so a Java consumer,
// accepts. Decoding in one call uses the output as the window and allocates none.
const maxZstdWindow = 1 << 27

var zstdDecoders = sync.Pool{New: func() any {
	return must(zstd.NewReader(nil, zstd.WithDecoderConcurrency(1), zstd.WithDecoderLowmem(false),
		zstd.WithDecoderMaxWindow(maxZstdWindow), zstd.WithDecodeAllCapLimit(true)))
}}

// decodeZstd lets the capacity of dst limit the output, and starts again with
// four times as much when that was too little. A pooled buffer soon fits.
func decodeZstd(dst, src []byte, budget int) ([]byte, error) {
	d := zstdDecoders.Get().(*zstd.Decoder)
	defer zstdDecoders.Put(d)
	for room := max(cap(dst), 4*len(src), 64<<10); ; room *= 4 {
		room = min(room, budget)
		dst = slices.Grow(dst, room)
		out, err := d.DecodeAll(src, dst[:0:room])
		switch {
		case err == nil:
			return append(dst, out...), nil // in place, unless the decoder moved; this restores the capacity
		case !errors.Is(err, zstd.ErrDecoderSizeExceeded):
			return dst, err
		case room == budget:
			return dst, errOverBudget
		}
	}
}

var zstdEncoders [zstd.SpeedBestCompression + 1]sync.Pool // by the library's level

func appendZstd(dst, src []byte, level int) []byte {
	speed := zstd.SpeedDefault
	if level != 0 {
		speed = min(zstd.EncoderLevelFromZstd(level), zstd.SpeedBestCompression)
	}
	e, ok := zstdEncoders[speed].Get().(*zstd.Encoder)
	if !ok {
		e = must(zstd.NewWriter(nil, zstd.WithEncoderLevel(speed), zstd.WithEncoderConcurrency(1),
			zstd.WithEncoderCRC(false), zstd.WithWindowSize(1<<20), zstd.WithZeroFrames(true)))
	}
	defer zstdEncoders[speed].Put(e)
	return e.EncodeAll(src, dst)
}
