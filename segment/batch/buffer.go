package batch

import (
	"errors"
	"sync"
)

// buffer is scratch space for uncompressed records.
type buffer struct{ bytes []byte }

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

// maxPooledBytes keeps one outsized batch from pinning its buffer for good.
const maxPooledBytes = 16 << 20

var buffers = sync.Pool{New: func() any { return new(buffer) }}

func newBuffer() *buffer {
	buf := buffers.Get().(*buffer)
	buf.bytes = buf.bytes[:0]
	return buf
}

// grow makes room for n more bytes. It at least doubles, so that filling a
// buffer piece by piece copies it only a few times, but not beyond limit.
func grow(dst []byte, n, limit int) []byte {
	if cap(dst)-len(dst) >= n {
		return dst
	}
	return append(make([]byte, 0, max(len(dst)+n, min(2*cap(dst), limit))), dst...)
}
