package engine

import "testing"

func TestAReaderPassesWhatCompactionRemoved(t *testing.T) {
	f := newFixture(t, compacting())
	f.add(plain("a=1", "b=1")) // keeps its first record
	f.add(plain("c=1"))        // goes, from the end of its segment
	f.rollNow()
	f.add(plain("b=2", "c=2"))
	f.compactAll()
	f.add(plain("d=1"))
	equal(t, "contents", f.contents(ReadToEnd), "0:a=1 3:b=2 4:c=2 5:d=1")
	for offset, want := range []int64{1, 1, 4, 4, 4, 5} {
		var r Range
		f.ok(f.Read(int64(offset), ReadOptions{MaxBytes: 1, AtLeastOne: true}, &r))
		data := make([]byte, r.Len())
		_, err := r.ReadAt(data, 0)
		r.Release()
		f.ok(err)
		_, next, err := consumeRange(nil, data, int64(offset), nil)
		f.ok(err)
		equal(t, "the offset after one batch", next, want+1)
	}
}
