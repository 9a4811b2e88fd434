package batch

import (
	"bytes"
	"errors"
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"
)

func keepOffsets(offsets ...int64) func(Record) bool {
	return func(r Record) bool { return slices.Contains(offsets, r.Offset) }
}

func stored(codec Codec) Batch {
	return encode(codec, varied(), func(b *kmsg.RecordBatch) {
		b.FirstOffset, b.PartitionLeaderEpoch = 100, 6
		b.Attributes |= transactionalFlag
		b.ProducerID, b.ProducerEpoch, b.FirstSequence = 1, 2, 3
	})
}

func TestFilter(t *testing.T) {
	opts := FilterOptions{Budget: testBudget}
	for _, codec := range allCodecs {
		b, all := stored(codec), shifted(varied(), 100)
		if got := must(Filter([]byte("x"), b, opts, func(Record) bool { return true })); !bytes.Equal(got[1:], b) {
			t.Errorf("%v: an untouched batch changed", codec)
		}
		if got := must(Filter(nil, b, opts, keepOffsets())); len(got) != 0 {
			t.Errorf("%v: %d bytes remain of nothing", codec, len(got))
		}
		got := Batch(must(Filter(nil, b, opts, keepOffsets(101, 102))))
		want := fieldsOf(b)
		want.Size, want.Count, want.BaseTime, want.MaxTime = len(got), 2, now+1, now+1
		if diff := difference(want, fieldsOf(got)) + difference(all[1:3], readAll(t, got)); diff != "" {
			t.Errorf("%v: %s", codec, diff)
		}
	}
}

func TestFilterKeepsEmptyHeader(t *testing.T) {
	b := stored(Gzip)
	want := fieldsOf(b)
	want.Size, want.Count, want.BaseTime, want.Codec = HeaderSize, 0, NoTimestamp, None
	for range 2 {
		b = must(Filter(nil, b, FilterOptions{Budget: testBudget, KeepEmpty: true, DeleteHorizonMs: 5}, keepOffsets()))
		if diff := difference(want, fieldsOf(b)); diff != "" || len(readAll(t, b)) != 0 {
			t.Error(diff)
		}
	}
}

func TestFilterDeleteHorizon(t *testing.T) {
	filter := func(b Batch, horizon int64, offsets ...int64) (Batch, int64) {
		b = must(Filter(nil, b, FilterOptions{Budget: testBudget, DeleteHorizonMs: horizon}, keepOffsets(offsets...)))
		horizon, _ = b.DeleteHorizon()
		return b, horizon
	}
	if _, horizon := filter(stored(LZ4), now+900, 100, 101); horizon != NoTimestamp {
		t.Errorf("horizon %d without a tombstone", horizon)
	}
	b, horizon := filter(stored(LZ4), now+900, 100, 101, 102, 103, 104)
	if diff := difference(shifted(varied(), 100), readAll(t, b)); diff != "" || horizon != now+900 {
		t.Errorf("horizon %d\n%s", horizon, diff)
	}
	if b, horizon = filter(b, now+5000, 104); horizon != now+900 || readAll(t, b)[0].Timestamp != now+4 {
		t.Errorf("the second cleaning moved the horizon to %d", horizon)
	}
	for given, want := range map[int64]int64{0: NoTimestamp, now + 900: now + 900} {
		b, horizon := filter(NewMarker(1, 2, Marker{Commit: true}, now), given, 0)
		if horizon != want || !must(b.Marker()).Commit {
			t.Errorf("a marker has horizon %d, want %d", horizon, want)
		}
	}
}

func TestFilterLegacy(t *testing.T) {
	eachLegacyFormat(t, func(t *testing.T, magic int8, codec Codec) {
		t.Helper()
		all := shifted(varied(), 100)
		var kept []byte
		for rest := encodeLegacy(magic, codec, all); len(rest) > 0; {
			var b Batch
			b, rest, _ = Next(rest)
			kept = must(Filter(kept, b, FilterOptions{Budget: testBudget, KeepEmpty: true, DeleteHorizonMs: 5}, keepOffsets(101, 103)))
		}
		if diff := difference(asMagic(magic, []plain{all[1], all[3]}), readAll(t, kept)); diff != "" {
			t.Error(diff)
		}
		if b := Batch(kept); b.Magic() != magic || b.Codec() != codec {
			t.Errorf("%+v", fieldsOf(b))
		}
	})
}

func TestDownConvert(t *testing.T) {
	eachLegacyFormat(t, func(t *testing.T, magic int8, codec Codec) {
		t.Helper()
		want := asMagic(magic, shifted(varied(), 100))
		if codec == None {
			want = want[2:]
		}
		got := must(DownConvert(nil, stored(codec), magic, 102, testBudget))
		if diff := difference(want, readAll(t, got)); diff != "" || Batch(got).Magic() != magic || Batch(got).Codec() != codec {
			t.Error(diff)
		}
		if codec == None && !bytes.Equal(got, encodeLegacy(magic, None, want)) {
			t.Error("kmsg encodes the messages differently")
		}
		old := encodeLegacy(1, codec, sample(1))
		if diff := difference(asMagic(magic, sample(1)), readAll(t, must(DownConvert(nil, old, magic, 0, testBudget)))); diff != "" {
			t.Error(diff)
		}
	})
}

func TestDownConvertRefusesOrDrops(t *testing.T) {
	damaged := stored(None)
	damaged[len(damaged)/2]++
	for name, tc := range map[string]struct {
		b    Batch
		want error
	}{
		"marker":      {NewMarker(1, 2, Marker{}, now), nil},
		"empty batch": {(&Builder{}).Build(), nil},
		"zstd":        {stored(Zstd), ErrUnsupportedCodec},
		"damaged":     {damaged, ErrCorrupt},
		"over budget": {stored(Gzip), ErrTooLarge},
	} {
		if got, err := DownConvert([]byte("x"), tc.b, 1, 0, 1000); !errors.Is(err, tc.want) || string(got) != "x" {
			t.Errorf("%s: %d bytes, %v", name, len(got), err)
		}
	}
}
