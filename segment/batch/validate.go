package batch

import (
	"errors"
	"fmt"
	"math"
)

// Rules are a topic's demands on appended data, and the time to judge it by.
type Rules struct {
	// MaxBatchBytes bounds an entry as it was sent and as it is stored, and
	// MaxDecompressedBytes its records. 0 is a limit like any other.
	MaxBatchBytes, MaxDecompressedBytes int

	// Recompress stores records under Codec, whatever the producer chose.
	Recompress bool
	Codec      Codec
	// The levels are Kafka's compression.<codec>.level; 0 is the codec's default.
	GzipLevel, LZ4Level, ZstdLevel int

	// LogAppendTime stamps the batch with NowMs. Otherwise each record's own
	// time must lie within the two distances of NowMs; math.MaxInt64 allows any.
	LogAppendTime                             bool
	TimestampBeforeMaxMs, TimestampAfterMaxMs int64
	NowMs                                     int64

	// RequireKeys refuses records with a null key, as compacted topics do.
	RequireKeys bool
	// FromClient refuses what only a coordinator may write: control batches, a
	// base offset other than 0, and a producer id without a sequence number.
	FromClient bool
}

// Validate judges what a producer sent for one partition: one batch, one legacy
// wrapper or a run of plain legacy messages. It returns one magic 2 batch whose
// records are numbered from its base offset without gaps, so that
// [Batch.SetBaseOffset] is all it takes to give them offsets.
//
// The result is records itself, with its header corrected where needed, and
// nothing is allocated; unless the magic, the codec or the numbering must change.
// A partial entry after whole ones is dropped, as Kafka drops it.
func Validate(records []byte, rules Rules) ([]byte, error) {
	records, codec, err := rules.checkEntries(records)
	if err != nil {
		return nil, err
	}
	return inTurn(codec, rules.MaxDecompressedBytes, func(budget int) ([]byte, error) { return rules.validate(records, codec, budget) })
}

// checkEntries checks all that needs no look at the records. It returns the
// whole entries and the codec that they came in.
func (r *Rules) checkEntries(records []byte) (whole []byte, codec Codec, err error) {
	rest, entries := records, 0
	for ; len(rest) > 0; entries++ {
		var b Batch
		if b, rest, err = Next(rest); errors.Is(err, ErrPartial) {
			break
		} else if err != nil {
			return nil, None, err
		}
		if err := r.checkEntry(b); err != nil {
			return nil, None, err
		}
		if first := Batch(records); b.Magic() != first.Magic() {
			return nil, None, failf(ErrInvalidRecord, "magic %d follows magic %d", b.Magic(), first.Magic())
		}
		codec = max(codec, b.Codec())
	}
	switch {
	case entries == 0:
		return nil, None, failf(ErrInvalidRecord, "%d bytes hold no whole batch", len(records))
	case entries > 1 && (codec != None || !Batch(records).isLegacy()):
		return nil, None, failf(ErrInvalidRecord, "%d batches were sent for one partition, where one is allowed", entries)
	}
	return records[:len(records)-len(rest)], codec, nil
}

func (r *Rules) checkEntry(b Batch) error {
	if r.FromClient && !b.isLegacy() && b.BaseOffset() != 0 {
		return failf(ErrInvalidRecord, "the base offset must be 0, not %d", b.BaseOffset())
	}
	if err := r.checkSize(b); err != nil {
		return err
	}
	if err := b.CheckCRC(); err != nil || b.isLegacy() {
		return err
	}
	switch count := b.Count(); {
	case count <= 0:
		return failf(ErrInvalidRecord, "the batch declares %d records", count)
	case b.int32(lastDeltaAt) != count-1:
		return failf(ErrInvalidRecord, "the batch declares %d records but a last offset delta of %d", count, b.int32(lastDeltaAt))
	case r.FromClient && b.IsControl():
		return failf(ErrInvalidRecord, "clients may not write control batches")
	case r.FromClient && b.ProducerID() > NoProducerID && b.BaseSequence() < 0:
		return failf(ErrInvalidRecord, "producer %d sent the sequence number %d", b.ProducerID(), b.BaseSequence())
	case b.IsTransactional() && b.ProducerID() <= NoProducerID:
		return failf(ErrInvalidRecord, "a transactional batch needs a producer id")
	}
	return nil
}

func (r *Rules) checkSize(b Batch) error {
	if len(b) > r.MaxBatchBytes {
		return failf(ErrTooLarge, "%d bytes, where max.message.bytes is %d", len(b), r.MaxBatchBytes)
	}
	return nil
}

func (r *Rules) validate(records []byte, codec Codec, budget int) ([]byte, error) {
	b := Batch(records)
	if r.Recompress && !b.IsControl() {
		codec = r.Codec
	}
	if b.isLegacy() || codec != b.Codec() {
		return r.rebuild(records, codec, budget)
	}
	var rd reader
	defer rd.close()
	if err := rd.open(b, budget); err != nil {
		return nil, err
	}
	// The walk tells only whether all is well. Finding out what is not, and
	// mending it where Kafka would, is left to the slow path.
	s, ok := walk(rd.rest, b.Count())
	oldest, newest := b.baseTimestamp()+s.minTimeDelta, b.baseTimestamp()+s.maxTimeDelta
	if !ok || b.attributes()&(logAppendTimeFlag|deleteHorizonFlag) != 0 || (r.RequireKeys && s.nullKey) ||
		oldest > newest || !r.allowsTime(oldest) || !r.allowsTime(newest) {
		return r.rebuild(records, codec, budget)
	}
	newest = max(newest, NoTimestamp)
	switch {
	case r.LogAppendTime:
		b[attributesAt+1] |= logAppendTimeFlag
		newest = r.NowMs
	case newest == b.MaxTimestamp():
		return b, nil
	}
	be.PutUint64(b[maxTimestampAt:], uint64(newest))
	b.seal()
	return b, nil
}

// allowsTime reports whether ms is close enough to now. The differences wrap
// as Kafka's do, so the default limits refuse nothing.
func (r *Rules) allowsTime(ms int64) bool {
	return r.LogAppendTime || (r.NowMs-ms <= r.TimestampBeforeMaxMs && ms-r.NowMs <= r.TimestampAfterMaxMs)
}

// rebuild judges the records one by one and writes them into a new batch.
func (r *Rules) rebuild(records []byte, codec Codec, budget int) ([]byte, error) {
	if !codec.known() {
		return nil, failf(ErrUnsupportedCodec, "%v", codec)
	}
	buf := newBuffer()
	defer buf.release()
	w := recordWriter{bytes: buf.bytes}
	err := r.copyRecords(&w, records, budget)
	buf.bytes = w.bytes
	if err != nil {
		return nil, err
	}
	h := Batch(records).header()
	h.baseOffset, h.lastDelta = 0, w.count-1
	h.attributes = h.attributes&(transactionalFlag|controlFlag) | byte(codec)
	if r.LogAppendTime {
		h.attributes |= logAppendTimeFlag
		w.maxTimestamp = r.NowMs
	}
	level := [Zstd + 1]int{Gzip: r.GzipLevel, LZ4: r.LZ4Level, Zstd: r.ZstdLevel}[codec]
	built := w.appendBatch(make([]byte, 0, HeaderSize+len(records)), h, level)
	if err := r.checkSize(built); err != nil {
		return nil, fmt.Errorf("stored as magic 2 with compression %v: %w", codec, err)
	}
	return built, nil
}

func (r *Rules) copyRecords(w *recordWriter, entries []byte, budget int) error {
	var rd reader
	defer rd.close()
	var refused RecordErrors
	kind := ErrInvalidRecord
	for len(entries) > 0 {
		b := Batch(entries[:Batch(entries).Size()])
		entries = entries[len(b):]
		if err := rd.open(b, budget); err != nil {
			return err
		}
		for rd.more() && len(refused) < maxRecordErrors {
			if b.isLegacy() && rd.peekLegacy().Magic() != b.Magic() {
				return failf(ErrInvalidRecord, "a compressed magic %d message wraps one of another magic", b.Magic())
			}
			var record Record
			if err := rd.next(&record); err != nil {
				return err
			}
			if message, isTime := r.objection(b, &record); message != "" {
				refused = append(refused, RecordError{Index: w.count, Message: message})
				if isTime {
					kind = ErrInvalidTimestamp
				}
			}
			w.add(int64(w.count), &record)
		}
	}
	if len(refused) > 0 {
		return fmt.Errorf("%w: %w", kind, refused)
	}
	return nil
}

// objection returns why a well-formed record is refused, or "".
func (r *Rules) objection(b Batch, record *Record) (message string, isTime bool) {
	switch ms := record.Timestamp; {
	case r.RequireKeys && record.Key == nil:
		return "a compacted topic needs a key in every record", false
	case r.LogAppendTime || ms == NoTimestamp:
		if b.IsLogAppendTime() {
			return "only the broker may set the timestamp type LogAppendTime", true
		}
	case !r.allowsTime(ms):
		latest := r.NowMs + min(r.TimestampAfterMaxMs, math.MaxInt64-r.NowMs)
		return fmt.Sprintf("timestamp %d is outside the range %d to %d that the topic accepts now",
			ms, r.NowMs-r.TimestampBeforeMaxMs, latest), true
	}
	return "", false
}
