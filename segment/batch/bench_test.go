package batch

import (
	"fmt"
	"math/rand/v2"
	"testing"
)

// workload is about size bytes of 100-byte JSON-like records.
func workload(size int, keys, headers bool) []plain {
	rng := rand.New(rand.NewPCG(1, 2))
	records := make([]plain, max(size/110, 1))
	for i := range records {
		value := fmt.Appendf(nil, `{"user":%08d,"event":"page_view","path":"/products/%06d","status":200,"elapsed_micros":%06d}`,
			rng.IntN(1e8), rng.IntN(1e6), rng.IntN(1e6))
		records[i] = plain{Offset: int64(i), Timestamp: now + int64(i/500), Value: value}
		if keys {
			records[i].Key = value[8:16]
		}
		if headers {
			records[i].Headers = []Header{{Key: []byte("trace"), Value: value[8:24]}}
		}
	}
	return records
}

// BenchmarkValidate counts uncompressed bytes. The "crc" case is the floor.
func BenchmarkValidate(b *testing.B) {
	run := func(name string, codec Codec, records []plain, check func(Batch) error) {
		data := encode(codec, records)
		b.Run(name, func(b *testing.B) {
			b.SetBytes(int64(len(encodeRecords(records))))
			b.ReportAllocs()
			for b.Loop() {
				if err := check(data); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
	rules := clientRules()
	validate := func(data Batch) error {
		_, err := Validate(data, rules)
		return err
	}
	run("256KiB/crc", None, workload(256<<10, false, false), Batch.CheckCRC)
	run("256KiB/values", None, workload(256<<10, false, false), validate)
	run("256KiB/keys", None, workload(256<<10, true, false), validate)
	run("256KiB/headers", None, workload(256<<10, true, true), validate)
	uneven := workload(256<<10, false, false)
	for i := range uneven {
		uneven[i].Value = uneven[i].Value[i*7%11:]
	}
	run("256KiB/uneven-values", None, uneven, validate)
	run("one-record", None, workload(0, false, false), validate)
	for _, codec := range allCodecs[Gzip:] {
		run("64KiB/"+codec.String(), codec, workload(64<<10, false, false), validate)
	}
}

func BenchmarkRewrite64KiB(b *testing.B) {
	data := encode(None, workload(64<<10, true, false))
	run := func(name string, rewrite func(dst []byte) ([]byte, error)) {
		b.Run(name, func(b *testing.B) {
			b.SetBytes(int64(len(data)))
			b.ReportAllocs()
			var dst []byte
			for b.Loop() {
				dst = must(rewrite(dst[:0]))
			}
		})
	}
	run("filter-none", func(dst []byte) ([]byte, error) {
		return Filter(dst, data, FilterOptions{}, func(Record) bool { return true })
	})
	run("filter-half", func(dst []byte) ([]byte, error) {
		return Filter(dst, data, FilterOptions{}, func(r Record) bool { return r.Offset%2 == 0 })
	})
	run("down-convert", func(dst []byte) ([]byte, error) { return DownConvert(dst, data, 1, 0, testBudget) })
	for _, codec := range allCodecs[Gzip:] {
		rules := clientRules()
		rules.Recompress, rules.Codec = true, codec
		run("recompress-"+codec.String(), func([]byte) ([]byte, error) { return Validate(data, rules) })
	}
}
