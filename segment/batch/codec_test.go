package batch

import (
	"bytes"
	"compress/gzip"
	"errors"
	"io"
	"math/rand/v2"
	"runtime"
	"slices"
	"testing"

	"github.com/klauspost/compress/snappy"
	"github.com/klauspost/compress/snappy/xerial"
	"github.com/klauspost/compress/zstd"
	"github.com/pierrec/lz4/v4"
)

func decompressed(src []byte, codec Codec, magic int8, budget int) ([]byte, error) {
	var buf buffer
	err := buf.decompress(src, codec, magic, budget)
	return buf.bytes, err
}

// mixed spans several blocks of every codec, some of them incompressible.
func mixed() []byte {
	noise := make([]byte, 140_000)
	must(rand.NewChaCha8([32]byte{}).Read(noise))
	return slices.Concat(bytes.Repeat([]byte("millrace"), 20_000), noise)
}

func TestOthersReadWhatWeCompress(t *testing.T) {
	readers := map[Codec]func([]byte) ([]byte, error){
		Gzip:   func(p []byte) ([]byte, error) { return io.ReadAll(must(gzip.NewReader(bytes.NewReader(p)))) },
		Snappy: xerial.Decode,
		LZ4:    func(p []byte) ([]byte, error) { return io.ReadAll(lz4.NewReader(bytes.NewReader(p))) },
		Zstd: func(p []byte) ([]byte, error) {
			return must(zstd.NewReader(nil, zstd.WithDecoderConcurrency(1))).DecodeAll(p, nil)
		},
	}
	want := mixed()
	for codec, read := range readers {
		for _, level := range []int{-5, 0, 1, 9, 22} {
			packed := appendCompressed([]byte("before"), want, codec, level, 2)[len("before"):]
			if got, err := read(packed); err != nil || !bytes.Equal(got, want) || len(packed) > len(want)*2/3 {
				t.Errorf("%v level %d: %d bytes, %v", codec, level, len(packed), err)
			}
		}
	}
}

func TestBudgetIsExact(t *testing.T) {
	want := mixed()
	for _, codec := range allCodecs[Gzip:] {
		packed := foreignCompress(codec, want)
		if got, err := decompressed(packed, codec, 2, len(want)); err != nil || !bytes.Equal(got, want) {
			t.Errorf("%v within the budget: %v", codec, err)
		}
		for _, budget := range []int{0, len(want) - 1} {
			if _, err := decompressed(packed, codec, 2, budget); !errors.Is(err, ErrTooLarge) {
				t.Errorf("%v with a budget of %d: %v", codec, budget, err)
			}
		}
	}
}

func TestBombsAllocateLittle(t *testing.T) {
	const budget = 1 << 20
	zeros := make([]byte, 32<<20)
	for name, tc := range map[string]struct {
		codec Codec
		data  []byte
		want  error
	}{
		"gzip":               {Gzip, appendGzip(nil, zeros, 1), ErrTooLarge},
		"snappy":             {Snappy, appendSnappy(nil, zeros), ErrTooLarge},
		"snappy claim":       {Snappy, []byte("\x80\x80\x80\x80\x04\x00x"), ErrTooLarge},
		"snappy small claim": {Snappy, []byte("\x80\x80\x04\x00x"), ErrCorrupt},
		"lz4":                {LZ4, appendLZ4(nil, zeros, 0, 2), ErrTooLarge},
		"zstd sized":         {Zstd, appendZstd(nil, zeros, 1), ErrTooLarge},
		"zstd streamed":      {Zstd, foreignCompress(Zstd, zeros), ErrTooLarge},
		"zstd huge window":   {Zstd, []byte("\x28\xb5\x2f\xfd\x00\x98\x09\x00\x00x"), ErrCorrupt},
	} {
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		_, err := decompressed(tc.data, tc.codec, 2, budget)
		runtime.ReadMemStats(&after)
		if allocated := after.TotalAlloc - before.TotalAlloc; !errors.Is(err, tc.want) || allocated > 8*budget {
			t.Errorf("%s: allocated %d bytes, %v", name, allocated, err)
		}
	}
}

func TestFramingVariants(t *testing.T) {
	text := bytes.Repeat([]byte("abcdefgh12345678-"), 500)
	twice := func(codec Codec) []byte {
		return slices.Concat(foreignCompress(codec, text[:100]), foreignCompress(codec, text[100:]))
	}
	lz4With := func(edit func(frame []byte)) []byte {
		frame := foreignCompress(LZ4, text)
		edit(frame)
		return frame
	}
	summed := lz4Stream(text, lz4.BlockChecksumOption(true), lz4.ChecksumOption(false))
	badSum := slices.Clone(summed)
	badSum[len(badSum)-5]++
	for _, tc := range []struct {
		name  string
		codec Codec
		magic int8
		data  []byte
		want  error
	}{
		{"gzip members", Gzip, 2, twice(Gzip), nil},
		{"zstd frames", Zstd, 2, twice(Zstd), nil},
		{"zstd in magic 1", Zstd, 1, foreignCompress(Zstd, text), ErrUnsupportedCodec},
		{"unknown codec", 5, 2, text, ErrUnsupportedCodec},
		{"raw snappy", Snappy, 2, snappy.Encode(nil, text), nil},
		{"snappy streams", Snappy, 2, twice(Snappy), nil},
		{"snappy with stray bytes", Snappy, 2, append(foreignCompress(Snappy, text), 0), ErrCorrupt},
		{"s2's copy at the previous distance", Snappy, 2, []byte("\x09\x00a\x01\x01\x01\x00"), ErrCorrupt},
		{"lz4 defaults", LZ4, 2, lz4Stream(text), nil},
		{"lz4 content size", LZ4, 2, lz4Stream(text, lz4.SizeOption(uint64(len(text)))), nil},
		{"lz4 block checksums", LZ4, 2, summed, nil},
		{"lz4 wrong block checksum", LZ4, 2, badSum, ErrCorrupt},
		{"lz4 legacy frame", LZ4, 2, lz4Stream(text, lz4.LegacyOption(true)), ErrCorrupt},
		{"lz4 second frame", LZ4, 2, twice(LZ4), ErrCorrupt},
		{"lz4 linked blocks", LZ4, 0, lz4With(func(f []byte) { f[4] &^= lz4Independent }), ErrCorrupt},
		{"lz4 wrong header checksum", LZ4, 1, lz4With(func(f []byte) { f[6]++ }), ErrCorrupt},
		{"lz4 any header checksum in magic 0", LZ4, 0, lz4With(func(f []byte) { f[6]++ }), nil},
	} {
		got, err := decompressed(tc.data, tc.codec, tc.magic, testBudget)
		if !errors.Is(err, tc.want) || (err == nil && !bytes.Equal(got, text)) {
			t.Errorf("%s: %v, want %v", tc.name, err, tc.want)
		}
	}
}

func TestLZ4HeaderChecksumFollowsMagic(t *testing.T) {
	for magic, want := range []byte{0x1a, 0x82, 0x82} {
		if got := appendLZ4([]byte{9}, []byte("x"), 0, int8(magic))[7]; got != want {
			t.Errorf("magic %d: %#x, want %#x", magic, got, want)
		}
	}
}

func FuzzDecompress(f *testing.F) {
	for _, codec := range allCodecs[Gzip:] {
		f.Add(int8(codec), foreignCompress(codec, encodeRecords(sample(20))), uint16(1000))
	}
	f.Fuzz(func(t *testing.T, codec int8, data []byte, budget uint16) {
		buf := newBuffer()
		defer buf.release()
		if err := buf.decompress(data, Codec(codec&codecMask), 2, int(budget)); err == nil && len(buf.bytes) > int(budget) {
			t.Fatalf("%d bytes under a budget of %d", len(buf.bytes), budget)
		}
	})
}
