package batch

import (
	"bytes"
	"compress/gzip"
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"math"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/klauspost/compress/snappy/xerial"
	"github.com/klauspost/compress/zstd"
	"github.com/pierrec/lz4/v4"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// Everything here encodes with kmsg and the codecs' stream writers, so that the
// package is not tested against itself.

const (
	now        = 1_700_000_000_000
	testBudget = 16 << 20
)

var allCodecs = []Codec{None, Gzip, Snappy, LZ4, Zstd}

func clientRules() Rules {
	return Rules{
		MaxBatchBytes: 1 << 20, MaxDecompressedBytes: testBudget, FromClient: true,
		NowMs: now, TimestampBeforeMaxMs: math.MaxInt64, TimestampAfterMaxMs: math.MaxInt64,
	}
}

// plain is a Record that owns its bytes and can be compared.
type plain struct {
	Offset, Timestamp int64
	Key, Value        []byte
	Headers           []Header
}

func sample(n int) []plain {
	records := make([]plain, n)
	for i := range records {
		records[i] = plain{Offset: int64(i), Timestamp: now + int64(i), Key: fmt.Appendf(nil, "key-%d", i), Value: fmt.Appendf(nil, "value-%d", i)}
	}
	return records
}

func collect(b Batch) (records []plain, _ error) {
	for r, err := range b.Records(testBudget) {
		if err != nil {
			return records, err
		}
		p := plain{Offset: r.Offset, Timestamp: r.Timestamp, Key: bytes.Clone(r.Key), Value: bytes.Clone(r.Value)}
		for h := range r.Headers() {
			p.Headers = append(p.Headers, Header{Key: bytes.Clone(h.Key), Value: bytes.Clone(h.Value)})
		}
		records = append(records, p)
	}
	return records, nil
}

type fataler interface {
	Helper()
	Fatal(args ...any)
}

// readAll returns the records of every entry in data, whose CRCs must hold.
func readAll(t fataler, data []byte) (records []plain) {
	t.Helper()
	for len(data) > 0 {
		b, rest, err := Next(data)
		if err == nil {
			err = b.CheckCRC()
		}
		if err != nil {
			t.Fatal(err)
		}
		more, err := collect(b)
		if err != nil {
			t.Fatal(err)
		}
		records, data = append(records, more...), rest
	}
	return records
}

func foreignCompress(codec Codec, data []byte) []byte {
	var out bytes.Buffer
	switch codec {
	case Gzip:
		w := must(gzip.NewWriterLevel(&out, gzip.BestSpeed))
		must(w.Write(data))
		must(0, w.Close())
	case Snappy:
		return xerial.Encode(nil, data)
	case LZ4:
		return lz4Stream(data, lz4.BlockSizeOption(lz4.Block64Kb))
	case Zstd:
		w := must(zstd.NewWriter(&out, zstd.WithEncoderConcurrency(1), zstd.WithWindowSize(1<<17), zstd.WithEncoderLevel(zstd.SpeedFastest)))
		must(w.Write(data))
		must(0, w.Close())
	default:
		return data
	}
	return out.Bytes()
}

func lz4Stream(data []byte, options ...lz4.Option) []byte {
	var out bytes.Buffer
	w := lz4.NewWriter(&out)
	must(0, w.Apply(options...))
	must(w.Write(data))
	must(0, w.Close())
	return out.Bytes()
}

func encodeRecords(records []plain) (data []byte) {
	for _, p := range records {
		r := kmsg.Record{TimestampDelta64: p.Timestamp - records[0].Timestamp, OffsetDelta: int32(p.Offset), Key: p.Key, Value: p.Value}
		for _, h := range p.Headers {
			r.Headers = append(r.Headers, kmsg.Header{Key: string(h.Key), Value: h.Value})
		}
		body := r.AppendTo(nil)[1:] // without its length of 0
		data = append(binary.AppendVarint(data, int64(len(body))), body...)
	}
	return data
}

// encode returns a magic 2 batch, changed by edits before its length and CRC are set.
func encode(codec Codec, records []plain, edits ...func(*kmsg.RecordBatch)) Batch {
	b := kmsg.RecordBatch{
		Magic: 2, Attributes: int16(codec), LastOffsetDelta: int32(len(records) - 1), NumRecords: int32(len(records)),
		FirstTimestamp: records[0].Timestamp, MaxTimestamp: NoTimestamp, ProducerID: -1, ProducerEpoch: -1, FirstSequence: -1,
		Records: foreignCompress(codec, encodeRecords(records)),
	}
	for _, r := range records {
		b.MaxTimestamp = max(b.MaxTimestamp, r.Timestamp)
	}
	for _, edit := range edits {
		edit(&b)
	}
	b.Length = int32(49 + len(b.Records))
	b.CRC = int32(crc32.Checksum(b.AppendTo(nil)[21:], crc32.MakeTable(crc32.Castagnoli)))
	return b.AppendTo(nil)
}

func withPayload(payload []byte) func(*kmsg.RecordBatch) {
	return func(b *kmsg.RecordBatch) { b.Records = payload }
}

func encodeMessage(magic, attributes int8, p plain) []byte {
	data := (&kmsg.MessageV0{Offset: p.Offset, Attributes: attributes, Key: p.Key, Value: p.Value}).AppendTo(nil)
	if magic == 1 {
		data = (&kmsg.MessageV1{Offset: p.Offset, Magic: 1, Attributes: attributes, Timestamp: p.Timestamp, Key: p.Key, Value: p.Value}).AppendTo(nil)
	}
	binary.BigEndian.PutUint32(data[8:], uint32(len(data)-12))
	binary.BigEndian.PutUint32(data[12:], crc32.ChecksumIEEE(data[16:]))
	return data
}

// encodeLegacy returns a run of messages, or a wrapper around them.
func encodeLegacy(magic int8, codec Codec, records []plain) (data []byte) {
	for _, p := range records {
		if magic == 1 && codec != None {
			p.Offset -= records[0].Offset
		}
		data = append(data, encodeMessage(magic, 0, p)...)
	}
	if codec == None {
		return data
	}
	last := records[len(records)-1]
	return encodeMessage(magic, int8(codec), plain{Offset: last.Offset, Timestamp: last.Timestamp, Value: foreignCompress(codec, data)})
}

// asMagic returns what a format can hold of records.
func asMagic(magic int8, records []plain) (kept []plain) {
	for _, p := range records {
		if magic < 2 {
			p.Headers = nil
		}
		if magic == 0 {
			p.Timestamp = NoTimestamp
		}
		kept = append(kept, p)
	}
	return kept
}

func shifted(records []plain, by int64) (moved []plain) {
	for _, p := range records {
		p.Offset += by
		moved = append(moved, p)
	}
	return moved
}

func eachLegacyFormat(t *testing.T, test func(t *testing.T, magic int8, codec Codec)) {
	t.Helper()
	for magic := range int8(2) {
		for _, codec := range allCodecs[:Zstd] {
			t.Run(fmt.Sprintf("magic %d %v", magic, codec), func(t *testing.T) { test(t, magic, codec) })
		}
	}
}

// difference tells null from empty, and compares bytes at once: cmp would visit each.
func difference[T any](want, got T) string {
	return cmp.Diff(want, got, cmp.Comparer(func(a, b []byte) bool { return (a == nil) == (b == nil) && bytes.Equal(a, b) }))
}
