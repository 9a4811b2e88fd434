package repair

import (
	"bytes"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/millrace-broker/millrace/internal/vfs"
	"github.com/millrace-broker/millrace/segment/batch"
)

func build(offset int64, codec batch.Codec, values ...[]byte) batch.Batch {
	b := batch.Builder{BaseOffset: offset, Codec: codec}
	for _, value := range values {
		b.Add(epochMs+offset, nil, value)
	}
	return b.Build()
}

func simple(offset int64) batch.Batch {
	return build(offset, batch.None, fmt.Append(nil, "value ", offset))
}

// readPast repairs a partition of one segment, and returns the batches with records that it then has.
func readPast(t *testing.T, data []byte) (kept []batch.Batch) {
	t.Helper()
	mem := inMemory(map[string]string{firstLog: string(data)})
	opts := Options{fs: mem}
	must(Repair(t.Context(), memPartition, opts))
	wantClean(t, memPartition, opts)
	end := int64(0)
	for rest := must(vfs.ReadFile(mem, "/data/"+firstLog)); len(rest) > 0; {
		b, more, err := batch.Next(rest)
		if check(err); b.CheckCRC() != nil || b.BaseOffset() < end {
			t.Fatalf("the repaired log has a bad batch at offset %d", b.BaseOffset())
		}
		if rest, end = more, b.LastOffset()+1; b.Count() > 0 {
			kept = append(kept, b)
		}
	}
	return kept
}

func offsetsOf(batches []batch.Batch) (offsets []int64) {
	for _, b := range batches {
		offsets = append(offsets, b.BaseOffset())
	}
	return offsets
}

func sameBatches(a, b []batch.Batch) bool {
	return slices.EqualFunc(a, b, func(a, b batch.Batch) bool { return bytes.Equal(a, b) })
}

func TestBatchInsideAValueIsNotTakenForOne(t *testing.T) {
	padding := bytes.Repeat([]byte("padding "), 20)
	// The outer batch has offsets 1 to 3. What it holds has the very offsets that will be missing.
	values := map[string][]byte{
		"a batch":             simple(2),
		"a run":               slices.Concat(simple(1), simple(2), simple(3)),
		"a legacy message":    must(batch.DownConvert(nil, simple(2), 1, 0, 0)),
		"an enveloped future": slices.Concat(padding, simple(4), simple(5), padding),
		"an enveloped past":   slices.Concat(padding, simple(0), padding),
	}
	damages := map[string]func(outer batch.Batch, valueAt int) (intact bool){
		"payload":          func(b batch.Batch, _ int) bool { b[70] ^= 1; return false },
		"header zeroed":    func(b batch.Batch, _ int) bool { clear(b[:100]); return false },
		"magic":            func(b batch.Batch, _ int) bool { b[batch.MagicPosition] = 9; return true },
		"length too long":  func(b batch.Batch, _ int) bool { b.SetFraming(1<<29, 2); return true },
		"length at value":  func(b batch.Batch, at int) bool { b.SetFraming(at, 2); return true },
		"length and bytes": func(b batch.Batch, at int) bool { b.SetFraming(at, 2); b[70] ^= 1; return false },
	}
	for valueName, value := range values {
		for damageName, damage := range damages {
			outer := build(1, batch.None, padding, value, padding)
			want := []batch.Batch{simple(0), slices.Clone(outer), simple(4), simple(5)}
			if !damage(outer, bytes.Index(outer, value)) {
				want = slices.Delete(want, 1, 2)
			}
			if got := readPast(t, slices.Concat(simple(0), outer, simple(4), simple(5))); !sameBatches(got, want) {
				t.Errorf("%s, %s: kept %v, want %v", valueName, damageName, offsetsOf(got), offsetsOf(want))
			}
		}
	}
}

func TestTornBatchHidesWhatItHolds(t *testing.T) {
	for _, value := range [][]byte{simple(2), slices.Concat([]byte("envelope"), simple(1), []byte("envelope"))} {
		outer := build(1, batch.None, value, value)
		for n := range outer {
			if got := readPast(t, slices.Concat(simple(0), outer[:n])); len(got) != 1 {
				t.Fatalf("torn after %d bytes: kept %v", n, offsetsOf(got))
			}
		}
	}
}

// mixedLog has every magic and codec. With gaps it looks compacted.
func mixedLog(rng *rand.Rand, count int, gaps bool) (batches []batch.Batch) {
	for offset := int64(10); len(batches) < count; {
		values := make([][]byte, 1+rng.IntN(4))
		for i := range values {
			values[i] = fmt.Append(nil, rng.Perm(rng.IntN(30)))
		}
		b := build(offset, []batch.Codec{batch.None, batch.None, batch.Snappy, batch.LZ4}[rng.IntN(4)], values...)
		for rest := must(batch.DownConvert(nil, b, int8(min(len(batches)*6/count, 2)), 0, 1<<20)); len(rest) > 0; rest = rest[len(b):] {
			b, _, _ = batch.Next(rest)
			batches = append(batches, b)
		}
		if offset = b.LastOffset() + 1; gaps {
			offset += rng.Int64N(3) * rng.Int64N(50)
		}
	}
	return batches
}

func TestEveryBitOfAHeader(t *testing.T) {
	batches := []batch.Batch{simple(0), simple(1), build(2, batch.None, nil, nil, nil), simple(5), simple(6)}
	for bit := range 8 * batch.HeaderSize {
		data, want := []byte(slices.Concat(batches...)), batches
		data[len(batches[0])+len(batches[1])+bit/8] ^= 1 << (bit % 8)
		if bit/8 > batch.MagicPosition { // under the CRC, or the CRC itself
			want = slices.Delete(slices.Clone(want), 2, 3)
		}
		if got := readPast(t, data); !sameBatches(got, want) {
			t.Errorf("bit %d of byte %d: kept %v, want %v", bit%8, bit/8, offsetsOf(got), offsetsOf(want))
		}
	}
}

func TestRandomDamageLosesOnlyWhatItTouches(t *testing.T) {
	for seed := range uint64(300) {
		rng := rand.New(rand.NewPCG(seed, 9))
		batches := mixedLog(rng, 60, seed%2 == 1)
		original := []byte(slices.Concat(batches...))
		data := slices.Clone(original)
		for range rng.IntN(6) {
			at := len(batches[0]) + rng.IntN(len(data)-len(batches[0]))
			stretch := data[at:min(at+20+rng.IntN(600), len(data))]
			if clear(stretch); rng.IntN(2) == 0 {
				must(rand.NewChaCha8([32]byte{byte(at)}).Read(stretch))
			}
		}
		var untouched []batch.Batch
		for _, b := range batches {
			if bytes.HasPrefix(data[len(data)-len(original):], b) {
				untouched = append(untouched, b)
			}
			original = original[len(b):]
		}
		// Records are compared, since a compressor may leave a wrapped message intact, and findable.
		written, kept := recordsOf(batches), recordsOf(readPast(t, data))
		for offset, value := range kept {
			if written[offset] != value {
				t.Fatalf("seed %d: a record appeared at offset %d", seed, offset)
			}
		}
		for offset := range recordsOf(untouched) {
			if kept[offset] == "" {
				t.Fatalf("seed %d: the intact record at offset %d was lost", seed, offset)
			}
		}
	}
}

func recordsOf(batches []batch.Batch) map[int64]string {
	values := map[int64]string{}
	for _, b := range batches {
		for record, err := range b.Records(1 << 20) {
			check(err)
			values[record.Offset] = string(record.Value)
		}
	}
	return values
}

func TestWrongOffsetInACompactedLog(t *testing.T) {
	for name, tc := range map[string]struct{ stored, want []int64 }{
		"far up":         {[]int64{0, 10, 4116, 30, 40}, []int64{0, 10, 30, 40}},
		"far down":       {[]int64{0, 10, 4, 30, 40}, []int64{0, 10, 30, 40}},
		"into a gap":     {[]int64{0, 10, 20, 14, 40}, []int64{0, 10, 20, 40}},
		"negative":       {[]int64{0, 10, -20, 30, 40}, []int64{0, 10, 30, 40}},
		"last, far up":   {[]int64{0, 10, 1 << 40}, []int64{0, 10}},
		"written twice":  {[]int64{0, 1, 1, 2, 3}, []int64{0, 1, 2, 3}},
		"gaps are right": {[]int64{5, 10, 4116, 5000}, []int64{5, 10, 4116, 5000}},
	} {
		var data []byte
		for _, offset := range tc.stored {
			data = append(data, simple(offset)...)
		}
		if got := offsetsOf(readPast(t, data)); !slices.Equal(got, tc.want) {
			t.Errorf("%s: kept %v, want %v", name, got, tc.want)
		}
	}
}

// FuzzRepair checks that any bytes become a log that verifies.
func FuzzRepair(f *testing.F) {
	rng := rand.New(rand.NewPCG(1, 2))
	f.Add([]byte(slices.Concat(mixedLog(rng, 6, false)...)))
	f.Add([]byte(slices.Concat(mixedLog(rng, 6, true)...)))
	f.Add([]byte(slices.Concat(simple(0), build(1, batch.None, simple(1)), simple(2), simple(3))))
	f.Fuzz(func(t *testing.T, data []byte) { readPast(t, data) })
}

// FuzzSideFiles puts any bytes in place of each side file of a sound partition.
func FuzzSideFiles(f *testing.F) {
	files := contents(write(f, func(w *writer) {
		for i := range 6 {
			w.add(100, batch.None)
			w.endTxn(100, i%2 == 0)
		}
	}) + "/..")
	names := slices.DeleteFunc(slices.Sorted(maps.Keys(files)), func(name string) bool { return kindOf(name) <= logFile })
	for i, name := range names {
		f.Add(uint8(i), []byte(files[name]))
	}
	f.Fuzz(func(t *testing.T, which uint8, data []byte) {
		path, opts := "/data/"+names[int(which)%len(names)], Options{fs: inMemory(files)}
		check(vfs.WriteFile(opts.fs, path, data))
		check(Dump(t.Context(), path, Everything(), opts, func(Item) error { return nil }))
		must(List(t.Context(), "/data", opts))
		must(Repair(t.Context(), "/data", opts))
		wantClean(t, "/data", opts)
		if got := must(vfs.ReadFile(opts.fs, "/data/"+firstLog)); !bytes.HasPrefix(got, []byte(files[firstLog])) {
			t.Fatal("a side file cost the log its batches")
		}
	})
}
