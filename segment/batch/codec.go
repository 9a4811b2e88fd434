package batch

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"slices"
	"sync"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zstd"
)

// Codec is a compression format, numbered as in a batch's attributes.
type Codec int8

// The codecs that Kafka knows.
const (
	None Codec = iota
	Gzip
	Snappy
	LZ4
	Zstd
)

var codecNames = [...]string{"none", "gzip", "snappy", "lz4", "zstd"}

// String returns the codec's name in a producer's compression.type.
func (c Codec) String() string {
	if !c.known() {
		return fmt.Sprintf("codec(%d)", int8(c))
	}
	return codecNames[c]
}

func (c Codec) known() bool { return c >= None && c <= Zstd }

// errOverBudget is what the decoders return; decompress words it for callers.
var errOverBudget = errors.New("over budget")

// buffer is scratch space for uncompressed records.
type buffer struct{ bytes []byte }

// maxPooledBytes keeps one outsized batch from pinning its buffer for good.
const maxPooledBytes = 16 << 20

var buffers = sync.Pool{New: func() any { return new(buffer) }}

func newBuffer() *buffer {
	buf := buffers.Get().(*buffer)
	buf.bytes = buf.bytes[:0]
	return buf
}

func (buf *buffer) release() {
	if cap(buf.bytes) <= maxPooledBytes {
		buffers.Put(buf)
	}
}

// decompress replaces the content of buf with at most budget bytes decoded from src.
func (buf *buffer) decompress(src []byte, codec Codec, magic int8, budget int) (err error) {
	dst := buf.bytes[:0]
	switch {
	case codec == Gzip:
		buf.bytes, err = decodeGzip(dst, src, budget)
	case codec == Snappy:
		buf.bytes, err = decodeSnappy(dst, src, budget)
	case codec == LZ4:
		buf.bytes, err = decodeLZ4(dst, src, magic, budget)
	case codec == Zstd && magic == 2:
		buf.bytes, err = decodeZstd(dst, src, budget)
	default:
		return failf(ErrUnsupportedCodec, "%v in magic %d", codec, magic)
	}
	switch {
	case errors.Is(err, errOverBudget):
		return failf(ErrTooLarge, "%v records expand beyond the limit of %d bytes", codec, budget)
	case err != nil:
		return failf(ErrCorrupt, "%v records do not decompress: %v", codec, err)
	}
	return nil
}

// appendCompressed appends src under a known codec. Level is as in Kafka's
// compression.<codec>.level, with 0 for the default.
func appendCompressed(dst, src []byte, codec Codec, level int, magic int8) []byte {
	switch codec {
	case None:
		return append(dst, src...)
	case Gzip:
		return appendGzip(dst, src, level)
	case Snappy:
		return appendSnappy(dst, src)
	case LZ4:
		return appendLZ4(dst, src, level, magic)
	case Zstd:
		return appendZstd(dst, src, level)
	}
	panic("batch: compressing with " + codec.String())
}

// grow makes room for n more bytes. It at least doubles, so that filling a
// buffer piece by piece copies it only a few times, but not beyond limit.
func grow(dst []byte, n, limit int) []byte {
	if cap(dst)-len(dst) >= n {
		return dst
	}
	return append(make([]byte, 0, max(len(dst)+n, min(2*cap(dst), limit))), dst...)
}

// must unwraps the result of a constructor or an in-memory write that only a
// bug in this package can make fail.
func must[T any](v T, err error) T {
	if err != nil {
		panic("batch: " + err.Error())
	}
	return v
}

type gzipDecoder struct {
	src    bytes.Reader
	reader gzip.Reader
}

var gzipDecoders = sync.Pool{New: func() any { return new(gzipDecoder) }}

func decodeGzip(dst, src []byte, budget int) ([]byte, error) {
	d := gzipDecoders.Get().(*gzipDecoder)
	defer gzipDecoders.Put(d)
	d.src.Reset(src)
	defer d.src.Reset(nil)
	if err := d.reader.Reset(&d.src); err != nil {
		return dst, err
	}
	for {
		dst = grow(dst, 4<<10, budget)
		n, err := d.reader.Read(dst[len(dst):cap(dst)])
		dst = dst[:len(dst)+n]
		switch {
		case len(dst) > budget:
			return dst, errOverBudget
		case errors.Is(err, io.EOF):
			return dst, nil
		case err != nil:
			return dst, err
		}
	}
}

type gzipEncoder struct {
	dst    []byte
	writer *gzip.Writer
}

func (e *gzipEncoder) Write(p []byte) (int, error) {
	e.dst = append(e.dst, p...)
	return len(p), nil
}

var gzipEncoders [gzip.BestCompression + 1]sync.Pool // by level

func appendGzip(dst, src []byte, level int) []byte {
	if level < gzip.BestSpeed || level > gzip.BestCompression {
		level = 6
	}
	e, ok := gzipEncoders[level].Get().(*gzipEncoder)
	if !ok {
		e = &gzipEncoder{writer: must(gzip.NewWriterLevel(nil, level))}
	}
	defer gzipEncoders[level].Put(e)
	e.dst = dst
	e.writer.Reset(e)
	must(e.writer.Write(src))
	must(0, e.writer.Close())
	dst, e.dst = e.dst, nil
	return dst
}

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
