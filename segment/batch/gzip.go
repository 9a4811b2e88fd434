package batch

import (
	"bytes"
	"errors"
	"io"
	"sync"

	"github.com/klauspost/compress/gzip"
)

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
