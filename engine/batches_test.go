package engine

import (
	"slices"
	"testing"

	"github.com/millrace-broker/millrace/segment"
	"github.com/millrace-broker/millrace/segment/batch"
)

// baseOffsets lists the batches of one read, up to the first error.
func (f *fixture) baseOffsets(from int64, afterRead func()) (offsets []int64, err error) {
	var r Range
	defer r.Release()
	f.ok(f.Read(from, ReadOptions{MaxBytes: 1 << 20}, &r))
	afterRead()
	for b, err := range r.Batches() {
		if err != nil {
			return offsets, err
		}
		offsets = append(offsets, b.BaseOffset())
	}
	return offsets, nil
}

func TestARangeYieldsItsBatchesUpToTheFirstDamage(t *testing.T) {
	size := len(plain("a=1"))
	for name, c := range map[string]struct {
		from   int64
		damage func([]byte) []byte
		want   []int64
		err    error
	}{
		"all":              {want: []int64{0, 1, 2}},
		"from the middle":  {from: 1, want: []int64{1, 2}},
		"at the end":       {from: 3},
		"a wrong checksum": {damage: flip(2*size - 1), want: []int64{0}, err: ErrCorruptLog},
		"an offset that goes back": {want: []int64{0}, err: ErrCorruptLog, damage: func(data []byte) []byte {
			batch.Batch(data[size:]).SetBaseOffset(0)
			return data
		}},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t, DefaultConfig())
			for range 3 {
				f.add(plain("a=1"))
			}
			got, err := f.baseOffsets(c.from, func() {
				if c.damage != nil {
					f.edit(logFile(0, segment.LogSuffix), c.damage)
				}
			})
			if f.fails(err, c.err); !slices.Equal(got, c.want) {
				t.Errorf("got batches at %v, want %v", got, c.want)
			}
		})
	}
}
