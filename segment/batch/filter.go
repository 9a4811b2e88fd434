package batch

// FilterOptions says how [Filter] treats one batch.
type FilterOptions struct {
	// Budget bounds the decompressed size in bytes.
	Budget int
	// KeepEmpty leaves a bare header when no record of a magic 2 batch is kept,
	// so that its last offset and its producer's sequence survive.
	KeepEmpty bool
	// DeleteHorizonMs, unless 0, is given to a magic 2 batch that has none yet
	// and keeps a tombstone or a marker. For a marker whose transaction still
	// has data in the log, pass 0.
	DeleteHorizonMs int64
}

// Filter appends to dst what remains of b when only the records that keep
// accepts stay; that may be nothing. Keep is called once per record, in order.
// Offsets, timestamps, magic and codec are preserved, and in magic 2 also the
// base and last offset, the producer fields and an existing delete horizon. A
// batch that needs no change is copied byte for byte. On an error dst is
// returned as it came.
func Filter(dst []byte, b Batch, opts FilterOptions, keep func(Record) bool) ([]byte, error) {
	var r reader
	defer r.close()
	if err := r.open(b, opts.Budget); err != nil {
		return dst, err
	}
	// The first pass only decides, since the horizon changes how every record is
	// encoded and most batches need no encoding at all.
	verdicts := newBuffer()
	defer verdicts.release()
	again := r
	var kept int32
	var expires bool
	for r.more() {
		var record Record
		if err := r.next(&record); err != nil {
			return dst, err
		}
		var verdict byte
		if keep(record) {
			verdict = 1
			kept++
			expires = expires || record.Value == nil || b.IsControl()
		}
		verdicts.bytes = append(verdicts.bytes, verdict)
	}
	horizon, hasHorizon := b.DeleteHorizon()
	stamp := expires && !hasHorizon && !b.isLegacy() && opts.DeleteHorizonMs != 0
	switch {
	case kept == 0 && (!opts.KeepEmpty || b.isLegacy()):
		return dst, nil
	case kept == r.index && !stamp:
		return append(dst, b...), nil
	case b.isLegacy():
		w := newLegacyWriter(b, b.Magic())
		defer w.messages.release()
		again.replay(verdicts.bytes, func(record Record) { w.add(&record) })
		return w.appendTo(dst), nil
	case stamp:
		horizon, hasHorizon = opts.DeleteHorizonMs, true
	}
	buf := newBuffer()
	defer buf.release()
	// An emptied batch keeps its time, for retention and producer expiry.
	w := recordWriter{bytes: buf.bytes, baseTimestamp: horizon, hasHorizon: hasHorizon, maxTimestamp: b.MaxTimestamp()}
	again.replay(verdicts.bytes, func(record Record) { w.add(record.Offset-b.BaseOffset(), &record) })
	buf.bytes = w.bytes
	return w.appendBatch(dst, b.header(), 0), nil
}

// replay rereads records that have been read without error, and passes on those
// whose verdict is not 0.
func (r *reader) replay(verdicts []byte, add func(Record)) {
	for _, verdict := range verdicts {
		var record Record
		must(0, r.next(&record))
		if verdict != 0 {
			add(record)
		}
	}
}
