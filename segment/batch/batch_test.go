package batch

import (
	"bytes"
	"errors"
	"math"
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"
)

type fields struct {
	Magic                                 int8
	Size                                  int
	Base, Last, BaseTime, MaxTime, ID     int64
	Epoch                                 int16
	LeaderEpoch, BaseSeq, LastSeq, Count  int32
	Codec                                 Codec
	LogAppendTime, Transactional, Control bool
}

func fieldsOf(b Batch) fields {
	b = b[:min(len(b), HeaderSize)]
	return fields{
		b.Magic(), b.Size(), b.BaseOffset(), b.LastOffset(), b.baseTimestamp(), b.MaxTimestamp(), b.ProducerID(), b.ProducerEpoch(),
		b.LeaderEpoch(), b.BaseSequence(), b.LastSequence(), b.Count(), b.Codec(), b.IsLogAppendTime(), b.IsTransactional(), b.IsControl(),
	}
}

func TestHeader(t *testing.T) {
	v2 := encode(LZ4, sample(3), func(b *kmsg.RecordBatch) {
		b.Attributes |= transactionalFlag
		b.ProducerID, b.ProducerEpoch, b.FirstSequence = 7, 2, math.MaxInt32-1
	})
	// Bits that an old format does not define must not be taken for flags.
	v1 := Batch(encodeMessage(1, 0x78, plain{Timestamp: now}))
	v0 := Batch(encodeMessage(0, 0x78, plain{}))
	for _, tc := range []struct {
		b    Batch
		want fields
	}{
		{v2, fields{2, len(v2), 40, 42, now, now + 2, 7, 2, 5, math.MaxInt32 - 1, 0, 3, LZ4, false, true, false}},
		{NewEmpty(0, 4, 0), fields{2, HeaderSize, 40, 43, -1, -1, -1, -1, 5, -1, -1, 0, None, false, false, false}},
		{v1, fields{1, MinSize + 8, 40, 40, now, now, -1, -1, -1, -1, -1, 1, None, true, false, false}},
		{v0, fields{0, MinSize, 40, 40, -1, -1, -1, -1, -1, -1, -1, 1, None, false, false, false}},
	} {
		tc.b.SetBaseOffset(40)
		tc.b.SetLeaderEpoch(5)
		if diff := difference(tc.want, fieldsOf(tc.b)); diff != "" {
			t.Error(diff)
		}
		if err := tc.b.CheckCRC(); err != nil {
			t.Error(err)
		}
		header := make(Batch, HeaderSize)
		if copy(header, tc.b); !header.Plausible() {
			t.Errorf("magic %d is implausible", tc.b.Magic())
		}
		if header.SetFraming(len(tc.b)+1, 0); header.Plausible() {
			t.Errorf("magic %d passes for magic 0 of another length", tc.b.Magic())
		}
		var crc uint32
		for at := 0; at < len(tc.b); at += 5 {
			crc = tc.b.ExtendCRC(crc, tc.b[at:min(at+5, len(tc.b))], at)
		}
		if crc != tc.b.CRC() {
			t.Errorf("magic %d: the CRC differs when taken in pieces", tc.b.Magic())
		}
	}
}

func TestNext(t *testing.T) {
	one := encode(None, sample(2))
	for n := range one {
		if _, rest, err := Next(one[:n]); !errors.Is(err, ErrPartial) || len(rest) != n {
			t.Fatalf("%d bytes: %v", n, err)
		}
	}
	for name, damage := range map[string]func(Batch){
		"negative length": func(b Batch) { b[lengthAt] = 0x80 },
		"largest length":  func(b Batch) { be.PutUint32(b[lengthAt:], math.MaxInt32) },
		"short length":    func(b Batch) { be.PutUint32(b[lengthAt:], HeaderSize-PrefixSize-1) },
		"magic":           func(b Batch) { b[MagicPosition] = 3 },
		"zeros":           func(b Batch) { clear(b) },
	} {
		b := slices.Clone(one)
		damage(b)
		if _, _, err := Next(b); !errors.Is(err, ErrCorrupt) {
			t.Errorf("%s: %v", name, err)
		}
	}
}

// varied has null and empty fields, headers, and times that go backwards.
func varied() []plain {
	records := sample(5)
	records[0].Key = nil
	records[1].Key, records[1].Value = []byte{}, []byte{}
	records[2].Timestamp = now - 1<<40
	records[2].Headers = []Header{{Key: []byte("a"), Value: []byte("b")}, {Key: []byte{}}}
	records[3].Value = bytes.Repeat([]byte("many blocks "), 15_000)
	records[4].Value = nil
	return records
}

func TestRecords(t *testing.T) {
	for _, codec := range allCodecs {
		b := encode(codec, varied())
		b.SetBaseOffset(100)
		if diff := difference(shifted(varied(), 100), readAll(t, b)); diff != "" {
			t.Errorf("%v: %s", codec, diff)
		}
	}
	eachLegacyFormat(t, func(t *testing.T, magic int8, codec Codec) {
		t.Helper()
		records := shifted(varied(), 100)
		records[4].Offset += 9
		if diff := difference(asMagic(magic, records), readAll(t, encodeLegacy(magic, codec, records))); diff != "" {
			t.Error(diff)
		}
	})
}

func TestLogAppendTimeOverridesRecords(t *testing.T) {
	v2 := encode(None, sample(2), func(b *kmsg.RecordBatch) { b.Attributes, b.MaxTimestamp = logAppendTimeFlag, 77 })
	v1 := encodeMessage(1, int8(Gzip)|logAppendTimeFlag, plain{Offset: 1, Timestamp: 77, Value: foreignCompress(Gzip, encodeLegacy(1, None, sample(2)))})
	for _, r := range readAll(t, slices.Concat(v2, v1)) {
		if r.Timestamp != 77 {
			t.Errorf("timestamp %d", r.Timestamp)
		}
	}
}

func TestBuilderMatchesKmsg(t *testing.T) {
	want := encode(None, varied(), func(b *kmsg.RecordBatch) {
		b.FirstOffset, b.PartitionLeaderEpoch, b.Attributes = 9, 4, transactionalFlag
		b.ProducerID, b.ProducerEpoch, b.FirstSequence = 1, 2, 3
	})
	b := Builder{BaseOffset: 9, LeaderEpoch: 4, Producer: &Producer{1, 2, 3}, Transactional: true}
	for range 2 { // Build starts the next batch
		for _, r := range varied() {
			b.Add(r.Timestamp, r.Key, r.Value, r.Headers...)
		}
		if b.Size() != len(want) || b.Count() != 5 || !bytes.Equal(b.Build(), want) {
			t.Fatal("the builder and kmsg disagree")
		}
	}
}

func TestMarker(t *testing.T) {
	for _, m := range []Marker{{true, 3}, {false, math.MaxInt32}} {
		key := kmsg.ControlRecordKey{}
		if m.Commit {
			key.Type = kmsg.ControlRecordKeyTypeCommit
		}
		record := plain{Timestamp: now, Key: key.AppendTo(nil), Value: (&kmsg.EndTxnMarker{CoordinatorEpoch: m.CoordinatorEpoch}).AppendTo(nil)}
		want := encode(None, []plain{record}, func(b *kmsg.RecordBatch) { b.Attributes, b.ProducerID, b.ProducerEpoch = 0x30, 8, 1 })
		b := NewMarker(8, 1, m, now)
		if got, err := b.Marker(); err != nil || got != m || !bytes.Equal(b, want) {
			t.Errorf("got %v, %v from %x; want %x", got, err, b, want)
		}
	}
	control := func(b *kmsg.RecordBatch) { b.Attributes = 0x30 }
	for name, b := range map[string]Batch{
		"data":        encode(None, sample(1)),
		"other type":  encode(None, []plain{{Key: []byte{0, 0, 0, 2}, Value: make([]byte, 6)}}, control),
		"short key":   encode(None, []plain{{Key: []byte{0}, Value: make([]byte, 6)}}, control),
		"short value": encode(None, []plain{{Key: make([]byte, 4)}}, control),
		"emptied":     must(Filter(nil, NewMarker(1, 1, Marker{}, now), FilterOptions{KeepEmpty: true}, func(Record) bool { return false })),
	} {
		if _, err := b.Marker(); !errors.Is(err, ErrInvalidRecord) {
			t.Errorf("%s: %v", name, err)
		}
	}
}
