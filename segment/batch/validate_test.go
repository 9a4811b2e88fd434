package batch

import (
	"bytes"
	"errors"
	"math"
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"
)

func TestValidateInPlace(t *testing.T) {
	for _, codec := range allCodecs {
		want := encode(codec, varied())
		// Some producers leave the maximum unset.
		for _, sent := range []Batch{slices.Clone(want), encode(codec, varied(), func(b *kmsg.RecordBatch) { b.MaxTimestamp = -1 })} {
			got, err := Validate(sent, clientRules())
			if err != nil || &got[0] != &sent[0] || !bytes.Equal(got, want) {
				t.Errorf("%v: not validated in place: %v", codec, err)
			}
		}
	}
}

func TestValidateAllocatesNothing(t *testing.T) {
	for _, codec := range allCodecs {
		sent, rules := encode(codec, workload(16<<10, true, true)), clientRules()
		// Pools may drop what they hold, and under the race detector often do.
		least := math.Inf(1)
		for range 50 {
			least = min(least, testing.AllocsPerRun(1, func() { must(Validate(sent, rules)) }))
		}
		if least > 0 {
			t.Errorf("%v: %v allocations", codec, least)
		}
	}
}

func TestValidateRefuses(t *testing.T) {
	edited := func(edit func(*kmsg.RecordBatch)) []byte { return encode(None, sample(3), edit) }
	oneRecord := func(body string) []byte {
		return encode(None, sample(1), withPayload(append([]byte{byte(2 * len(body))}, body...)))
	}
	wrap := func(magic int8, inner []byte) []byte {
		return encodeMessage(magic, int8(Gzip), plain{Value: foreignCompress(Gzip, inner)})
	}
	flipped := func(data []byte) []byte {
		data[len(data)-1] ^= 1
		return data
	}
	good, message := edited(func(*kmsg.RecordBatch) {}), encodeLegacy(1, None, sample(1))
	for name, tc := range map[string]struct {
		data []byte
		want error
	}{
		"nothing":             {nil, ErrInvalidRecord},
		"half a batch":        {good[:70], ErrInvalidRecord},
		"garbage":             {[]byte("GET / HTTP/1.1\r\nHost: example\r\n\r\n"), ErrCorrupt},
		"bad CRC":             {flipped(slices.Clone(good)), ErrCorrupt},
		"two batches":         {slices.Concat(good, good), ErrInvalidRecord},
		"too large":           {encode(None, []plain{{Value: make([]byte, 1<<20)}}), ErrTooLarge},
		"bomb":                {encode(Zstd, []plain{{Value: make([]byte, testBudget)}}), ErrTooLarge},
		"base offset":         {edited(func(b *kmsg.RecordBatch) { b.FirstOffset = 1 }), ErrInvalidRecord},
		"no records":          {edited(func(b *kmsg.RecordBatch) { b.NumRecords, b.LastOffsetDelta, b.Records = 0, -1, nil }), ErrInvalidRecord},
		"count against delta": {edited(func(b *kmsg.RecordBatch) { b.LastOffsetDelta = 3 }), ErrInvalidRecord},
		"records missing":     {edited(func(b *kmsg.RecordBatch) { b.NumRecords, b.LastOffsetDelta = math.MaxInt32, math.MaxInt32-1 }), ErrInvalidRecord},
		"records left over":   {edited(func(b *kmsg.RecordBatch) { b.NumRecords, b.LastOffsetDelta = 2, 1 }), ErrInvalidRecord},
		"control":             {NewMarker(1, 0, Marker{}, now), ErrInvalidRecord},
		"no sequence":         {edited(func(b *kmsg.RecordBatch) { b.ProducerID = 0 }), ErrInvalidRecord},
		"ownerless txn":       {edited(func(b *kmsg.RecordBatch) { b.Attributes = transactionalFlag }), ErrInvalidRecord},
		"unknown codec":       {edited(func(b *kmsg.RecordBatch) { b.Attributes = 5 }), ErrUnsupportedCodec},
		"not compressed":      {edited(func(b *kmsg.RecordBatch) { b.Attributes = int16(Gzip) }), ErrCorrupt},
		"empty record":        {oneRecord(""), ErrInvalidRecord},
		"key beyond record":   {oneRecord("\x00\x00\x00\x10\x01\x00"), ErrInvalidRecord},
		"slack in record":     {oneRecord("\x00\x00\x00\x01\x01\x00\x00"), ErrInvalidRecord},
		"negative headers":    {oneRecord("\x00\x00\x00\x01\x01\x01"), ErrInvalidRecord},
		"null header key":     {oneRecord("\x00\x00\x00\x01\x01\x02\x01\x01"), ErrInvalidRecord},
		"endless varint":      {oneRecord("\x00\x00\x80\x80\x80\x80\x80\x00\x01\x01\x00"), ErrInvalidRecord},
		"mixed magics":        {slices.Concat(message, encodeLegacy(0, None, sample(1))), ErrInvalidRecord},
		"message and wrapper": {slices.Concat(message, wrap(1, message)), ErrInvalidRecord},
		"nested wrapper":      {wrap(1, wrap(1, message)), ErrInvalidRecord},
		"inner magic":         {wrap(0, message), ErrInvalidRecord},
		"batch in wrapper":    {wrap(1, good), ErrInvalidRecord},
		"empty wrapper":       {wrap(1, nil), ErrInvalidRecord},
		"bad inner CRC":       {wrap(1, flipped(slices.Clone(message))), ErrCorrupt},
		"zstd in legacy":      {encodeLegacy(1, Zstd, sample(1)), ErrUnsupportedCodec},
	} {
		sent := slices.Clone(tc.data)
		if _, err := Validate(sent, clientRules()); !errors.Is(err, tc.want) || !bytes.Equal(sent, tc.data) {
			t.Errorf("%s: %v, want %v", name, err, tc.want)
		}
	}
}

func TestValidateNamesRefusedRecords(t *testing.T) {
	rules := clientRules()
	rules.RequireKeys, rules.TimestampBeforeMaxMs, rules.TimestampAfterMaxMs = true, 1000, 500
	for name, tc := range map[string]struct {
		edit    func([]plain)
		want    error
		indexes []int32
	}{
		"at the limits": {func(r []plain) { r[1].Timestamp, r[2].Timestamp = now-1000, now+500 }, nil, nil},
		"no timestamp":  {func(r []plain) { r[1].Timestamp = NoTimestamp }, nil, nil},
		"empty key":     {func(r []plain) { r[1].Key = []byte{} }, nil, nil},
		"too old":       {func(r []plain) { r[1].Timestamp = now - 1001 }, ErrInvalidTimestamp, []int32{1}},
		"too new":       {func(r []plain) { r[3].Timestamp = now + 501 }, ErrInvalidTimestamp, []int32{3}},
		"null keys":     {func(r []plain) { r[0].Key, r[2].Key = nil, nil }, ErrInvalidRecord, []int32{0, 2}},
		"both":          {func(r []plain) { r[0].Key, r[1].Timestamp = nil, 0 }, ErrInvalidTimestamp, []int32{0, 1}},
	} {
		records := sample(4)
		tc.edit(records)
		for _, sent := range [][]byte{encode(None, records), encode(LZ4, records), encodeLegacy(1, None, records)} {
			_, err := Validate(sent, rules)
			refused, _ := errors.AsType[RecordErrors](err)
			var indexes []int32
			for _, r := range refused {
				indexes = append(indexes, r.Index)
			}
			if !errors.Is(err, tc.want) || !slices.Equal(indexes, tc.indexes) {
				t.Errorf("%s: %v at %v", name, err, indexes)
			}
		}
	}
	_, err := Validate(encode(None, workload(64<<10, false, false)), rules)
	if refused, _ := errors.AsType[RecordErrors](err); len(refused) != maxRecordErrors {
		t.Errorf("%d records are listed", len(refused))
	}
}

func TestValidateTimestampType(t *testing.T) {
	rules := clientRules()
	claimed := encode(None, sample(2), func(b *kmsg.RecordBatch) { b.Attributes = logAppendTimeFlag })
	// Kafka lets the claim pass on a CreateTime topic, and withdraws it.
	if got := Batch(must(Validate(claimed, rules))); got.IsLogAppendTime() {
		t.Error("the producer chose the timestamp type")
	}
	rules.LogAppendTime, rules.NowMs, rules.TimestampAfterMaxMs = true, 42, 0
	if _, err := Validate(claimed, rules); !errors.Is(err, ErrInvalidTimestamp) {
		t.Error(err)
	}
	for _, sent := range [][]byte{encode(Snappy, sample(2)), encodeLegacy(0, None, sample(2))} {
		got := Batch(must(Validate(sent, rules)))
		if !got.IsLogAppendTime() || readAll(t, got)[1].Timestamp != 42 {
			t.Errorf("not stamped: %+v", fieldsOf(got))
		}
	}
}

func TestValidateRecompresses(t *testing.T) {
	idempotent := func(b *kmsg.RecordBatch) {
		b.Attributes |= transactionalFlag
		b.ProducerID, b.ProducerEpoch, b.FirstSequence = 1, 2, 3
	}
	rules := clientRules()
	rules.Recompress = true
	for _, from := range allCodecs {
		for _, rules.Codec = range allCodecs {
			sent := encode(from, varied(), idempotent)
			got := Batch(must(Validate(sent, rules)))
			want := fieldsOf(sent)
			want.Codec, want.Size = rules.Codec, len(got)
			if diff := difference(want, fieldsOf(got)) + difference(varied(), readAll(t, got)); diff != "" {
				t.Errorf("%v to %v: %s", from, rules.Codec, diff)
			}
		}
	}
	rules.FromClient = false
	if got := Batch(must(Validate(NewMarker(1, 2, Marker{}, now), rules))); got.Codec() != None {
		t.Error("a marker was compressed")
	}
	rules.Codec, rules.MaxBatchBytes = None, 10_000
	if _, err := Validate(encode(Gzip, varied()), rules); !errors.Is(err, ErrTooLarge) {
		t.Errorf("grown beyond the limit: %v", err)
	}
}

func TestValidateRenumbers(t *testing.T) {
	odd := sample(3)
	odd[1].Offset, odd[2].Offset = 0, 7
	for _, codec := range []Codec{None, Gzip} {
		if diff := difference(sample(3), readAll(t, must(Validate(encode(codec, odd), clientRules())))); diff != "" {
			t.Error(diff)
		}
	}
}

func TestValidateUpConverts(t *testing.T) {
	eachLegacyFormat(t, func(t *testing.T, magic int8, codec Codec) {
		t.Helper()
		sent := encodeLegacy(magic, codec, shifted(varied(), 50))
		got := Batch(must(Validate(append(sent, sent[:20]...), clientRules())))
		if got.Magic() != 2 || got.Codec() != codec || got.LastOffset() != 4 || got.ProducerID() != NoProducerID {
			t.Errorf("%+v", fieldsOf(got))
		}
		if diff := difference(asMagic(magic, varied()), readAll(t, got)); diff != "" {
			t.Error(diff)
		}
	})
}

func TestValidateOutsizedBatch(t *testing.T) {
	sent := encode(LZ4, []plain{{Value: make([]byte, ordinaryBudget)}})
	if got, err := Validate(sent, clientRules()); err != nil || len(got) != len(sent) {
		t.Error(err)
	}
	if !turns.TryAcquire(int64(cores)) {
		t.Fatal("it has kept its turn")
	}
	turns.Release(int64(cores))
}

// FuzzValidate repairs the CRC so that mutations reach the records, and checks
// that whatever is accepted can be read, filtered and converted.
func FuzzValidate(f *testing.F) {
	for _, codec := range allCodecs {
		f.Add([]byte(encode(codec, sample(5))), byte(0))
		f.Add(encodeLegacy(0, codec, sample(2)), byte(1))
		f.Add(encodeLegacy(1, codec, sample(2)), byte(6))
	}
	f.Fuzz(func(t *testing.T, data []byte, options byte) {
		data = slices.Clone(data)
		if b, _, err := Next(data); err == nil {
			b.seal()
			// Stored data is not validated, and must not panic its readers either.
			_, _ = Filter(nil, b, FilterOptions{Budget: 1 << 16}, func(r Record) bool { return r.Offset&1 == 0 })
			_, _ = DownConvert(nil, b, 0, 0, 1<<16)
			_, _ = b.Marker()
		}
		rules := clientRules()
		rules.MaxDecompressedBytes = 1 << 16
		rules.LogAppendTime, rules.RequireKeys, rules.Recompress, rules.Codec = options&1 != 0, options&2 != 0, options&4 != 0, LZ4
		valid, err := Validate(data, rules)
		if err != nil {
			return
		}
		b, records := Batch(valid), readAll(t, valid)
		if b.Size() != len(b) || len(records) != int(b.Count()) || b.LastOffset() != int64(len(records)-1) {
			t.Fatalf("%d records in %+v", len(records), fieldsOf(b))
		}
		for i, r := range records {
			if r.Offset != int64(i) || r.Timestamp > b.MaxTimestamp() || (rules.RequireKeys && r.Key == nil) {
				t.Fatalf("accepted %+v in %+v", r, fieldsOf(b))
			}
		}
	})
}
