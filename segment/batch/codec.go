package batch

import (
	"errors"
	"fmt"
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

// must unwraps the result of a constructor or an in-memory write that only a
// bug in this package can make fail.
func must[T any](v T, err error) T {
	if err != nil {
		panic("batch: " + err.Error())
	}
	return v
}
