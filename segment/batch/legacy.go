package batch

// cutLegacyBytes splits off a field with an i32 length; a negative one is null.
func cutLegacyBytes(data []byte) (field, rest []byte, ok bool) {
	if len(data) < 4 {
		return nil, nil, false
	}
	n, data := int(int32(be.Uint32(data))), data[4:]
	switch {
	case n < 0:
		return nil, data, true
	case n > len(data):
		return nil, nil, false
	}
	return data[:n:n], data[n:], true
}

// legacyFields returns the key and value of a magic 0 or 1 message.
func (b Batch) legacyFields() (key, value []byte, err error) {
	key, rest, keyOK := cutLegacyBytes(b[minSizeByMagic[b.Magic()]-8:])
	value, rest, valueOK := cutLegacyBytes(rest)
	if !keyOK || !valueOK || len(rest) > 0 {
		return nil, nil, failf(ErrInvalidRecord, "the key and value of a magic %d message do not add up to its length", b.Magic())
	}
	return key, value, nil
}

// openLegacy points r at a run of plain messages: the entry itself, or what it wraps.
func (r *reader) openLegacy(budget int) error {
	wrapper := r.batch
	if wrapper.Codec() == None {
		r.rest = wrapper
		return nil
	}
	_, value, err := wrapper.legacyFields()
	if err != nil {
		return err
	}
	if err := r.decompress(value, budget); err != nil {
		return err
	}
	if len(r.rest) == 0 {
		return failf(ErrInvalidRecord, "a compressed message wraps no messages")
	}
	var last Batch
	for rest := r.rest; len(rest) > 0; {
		if last, rest, err = Next(rest); err != nil {
			return failf(ErrCorrupt, "inside a compressed message: %v", err)
		}
		if !last.isLegacy() || last.Codec() != None {
			return failf(ErrInvalidRecord, "a compressed message may wrap only plain magic 0 or 1 messages")
		}
	}
	// Some producers leave the wrapper's offset at 0, whatever is inside.
	if wrapper.Magic() == 1 && wrapper.LastOffset() != 0 {
		r.shift = wrapper.LastOffset() - last.LastOffset()
	}
	return nil
}

// nextLegacy reads a message whose framing openLegacy has checked.
func (r *reader) nextLegacy(record *Record) (err error) {
	message := r.peekLegacy()
	r.rest = r.rest[len(message):]
	if r.batch.Codec() != None {
		if err := message.CheckCRC(); err != nil {
			return err
		}
	}
	*record = Record{Offset: message.BaseOffset() + r.shift, Timestamp: message.MaxTimestamp()}
	record.Key, record.Value, err = message.legacyFields()
	return err
}

func (r *reader) peekLegacy() Batch { return r.rest[:Batch(r.rest).Size()] }

// legacyWriter builds what stands for one batch in magic 0 or 1: a run of plain
// messages, or a wrapper around them.
type legacyWriter struct {
	magic         int8
	codec         Codec
	logAppendTime bool

	messages     *buffer
	firstOffset  int64
	lastOffset   int64
	maxTimestamp int64
}

// newLegacyWriter takes the codec and timestamp type from source. The caller
// releases messages.
func newLegacyWriter(source Batch, magic int8) legacyWriter {
	return legacyWriter{
		magic: magic, codec: source.Codec(), logAppendTime: magic == 1 && source.IsLogAppendTime(),
		messages: newBuffer(), maxTimestamp: NoTimestamp,
	}
}

func (w *legacyWriter) add(r *Record) {
	start := len(w.messages.bytes)
	if start == 0 {
		w.firstOffset = r.Offset
	}
	w.lastOffset, w.maxTimestamp = r.Offset, max(w.maxTimestamp, r.Timestamp)
	offset := r.Offset
	if w.magic == 1 && w.codec != None {
		offset -= w.firstOffset
	}
	dst := w.appendHeader(w.messages.bytes, offset, None, r.Timestamp)
	dst = appendLegacyBytes(appendLegacyBytes(dst, r.Key), r.Value)
	Batch(dst[start:]).seal()
	w.messages.bytes = dst
}

func (w *legacyWriter) appendTo(dst []byte) []byte {
	if w.codec == None || len(w.messages.bytes) == 0 {
		return append(dst, w.messages.bytes...)
	}
	start := len(dst)
	dst = appendLegacyBytes(w.appendHeader(dst, w.lastOffset, w.codec, w.maxTimestamp), nil)
	valueAt := len(dst)
	dst = appendCompressed(be.AppendUint32(dst, 0), w.messages.bytes, w.codec, 0, w.magic)
	be.PutUint32(dst[valueAt:], uint32(len(dst)-valueAt-4))
	Batch(dst[start:]).seal()
	return dst
}

func (w *legacyWriter) appendHeader(dst []byte, offset int64, codec Codec, timestamp int64) []byte {
	attributes := byte(codec)
	if w.logAppendTime {
		attributes |= logAppendTimeFlag
	}
	dst = be.AppendUint64(dst, uint64(offset))
	dst = be.AppendUint64(dst, 0) // length and CRC, which seal sets
	dst = append(dst, byte(w.magic), attributes)
	if w.magic == 1 {
		dst = be.AppendUint64(dst, uint64(timestamp))
	}
	return dst
}

func appendLegacyBytes(dst, field []byte) []byte {
	return append(be.AppendUint32(dst, uint32(nullableLen(field))), field...)
}
