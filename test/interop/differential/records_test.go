//go:build integration

package differential

import (
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/millrace-broker/millrace/segment/batch"
)

// longAgo is the time of the scripts' records, so that none is taken for a broker's clock.
const longAgo = 1_600_000_000_000

var codecs = []batch.Codec{batch.None, batch.Gzip, batch.Snappy, batch.LZ4, batch.Zstd}

// records returns a batch of count seeded records, a second apart.
func (s *script) records(builder batch.Builder, fromMs int64, count int) batch.Batch {
	for i := range int64(count) {
		var headers []batch.Header
		if s.rand.IntN(3) == 0 {
			headers = []batch.Header{{Key: []byte("header"), Value: pick(s.rand, nil, []byte{}, []byte("value"))}}
		}
		value := pick(s.rand, nil, []byte{}, fmt.Append(nil, s.rand.Uint64()), make([]byte, s.rand.IntN(200)))
		builder.Add(fromMs+1000*i, fmt.Append(nil, "key", s.rand.IntN(10)), value, headers...)
	}
	return builder.Build()
}

func oneRecord(builder batch.Builder, timestampMs int64, key, value []byte) batch.Batch {
	builder.Add(timestampMs, key, value)
	return builder.Build()
}

// forVersion converts a batch to the format that a Produce version carries.
func (s *script) forVersion(version int16, b batch.Batch) []byte {
	if version >= 3 {
		return b
	}
	return s.legacy(b, int8(version/2))
}

func (s *script) legacy(b batch.Batch, magic int8) []byte {
	messages, err := batch.DownConvert(nil, b, magic, 0, 1<<24)
	if err != nil {
		s.fatalf("%v", err)
	}
	return messages
}

// edited returns a copy of a batch with a changed header, and the checksum to match.
func (s *script) edited(b batch.Batch, edit func(*kmsg.RecordBatch)) []byte {
	const checksumAt, checkedFrom = 17, 21
	var header kmsg.RecordBatch
	if err := header.ReadFrom(slices.Clone(b)); err != nil {
		s.fatalf("%v", err)
	}
	edit(&header)
	header.Length = int32(batch.HeaderSize - batch.PrefixSize + len(header.Records))
	out := header.AppendTo(nil)
	binary.BigEndian.PutUint32(out[checksumAt:], crc32.Checksum(out[checkedFrom:], crc32.MakeTable(crc32.Castagnoli)))
	return out
}
