package batch

import (
	"math"
	"math/rand/v2"
	"testing"
)

// slowWalk is walk without its fast paths.
func slowWalk(data []byte) (s summary, ok bool) {
	s = summary{minTimeDelta: math.MaxInt64, maxTimeDelta: math.MinInt64}
	for len(data) > 0 {
		var r Record
		var err error
		if data, err = decodeRecord(data, &r); err != nil || r.Offset != int64(s.count) {
			return s, false
		}
		s.note(r.Timestamp, r.Key == nil)
	}
	return s, true
}

func checkWalk(t *testing.T, data []byte) bool {
	t.Helper()
	want, wantOK := slowWalk(data)
	if got, ok := walk(data, int32(want.count)); ok != wantOK || (ok && got != want) {
		t.Fatalf("walk gives %+v, %v; want %+v, %v; data %x", got, ok, want, wantOK, data)
	}
	return wantOK
}

// runs returns records that stay alike for a while, then change in one respect.
func runs(rng *rand.Rand, n int) []plain {
	field := func() []byte {
		if size := []int{-1, 0, 1, 7, 57, 64, 100}[rng.IntN(7)]; size >= 0 {
			return make([]byte, size)
		}
		return nil
	}
	records, p, uneven := make([]plain, n), plain{}, false
	for i := range records {
		switch rng.IntN(60) {
		case 0:
			p.Key = field()
		case 1:
			p.Value = field()
		case 2:
			p.Timestamp = rng.Int64()>>(23+rng.IntN(40)) - 30
		case 3:
			p.Headers = []Header{{Value: field()}, {Key: field()}}[:rng.IntN(3)]
		case 4:
			uneven = !uneven
		case 5:
			p.Headers = nil
		}
		if uneven {
			p.Value = field()
		}
		p.Offset = int64(i)
		records[i] = p
	}
	return records
}

func TestWalkAgreesWithDecoder(t *testing.T) {
	rng := rand.New(rand.NewPCG(3, 4))
	long := runs(rng, 9000) // three-byte offset deltas
	long[10].Value, long[20].Value, long[30].Key = make([]byte, 9000), make([]byte, 1<<20), make([]byte, 9000)
	if !checkWalk(t, encodeRecords(long)) {
		t.Fatal("refused well-formed records")
	}
	rounds := 150
	if testing.Short() {
		rounds = 15
	}
	for range rounds {
		data := encodeRecords(runs(rng, 1+rng.IntN(200)))
		if !checkWalk(t, data) {
			t.Fatal("refused well-formed records")
		}
		for range 150 {
			at := rng.IntN(len(data))
			for data[at] == 0 && at > 0 && rng.IntN(50) > 0 { // aim at the framing
				at--
			}
			bit := byte(1) << rng.IntN(8)
			data[at] ^= bit
			checkWalk(t, data)
			data[at] ^= bit
			checkWalk(t, data[:at:at])
		}
	}
}

func FuzzWalk(f *testing.F) {
	rng := rand.New(rand.NewPCG(5, 6))
	for range 8 {
		f.Add(encodeRecords(runs(rng, 70)))
	}
	f.Fuzz(func(t *testing.T, data []byte) { checkWalk(t, data) })
}
