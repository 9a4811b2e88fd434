package batch

import "slices"

// DownConvert appends b to dst in a format no newer than toMagic, for a consumer
// that knows no other. It keeps the codec and drops what the old formats lack:
// headers, markers and, in magic 0, timestamps. Records below fromOffset are
// left out of an uncompressed batch, as the oldest consumers expect. So the
// result may be empty. Zstd fails with [ErrUnsupportedCodec].
//
// The CRC is checked first, because the result gets new ones. Memory is in
// proportion to one batch, whose decompressed size budget bounds. On an error
// dst is returned as it came.
func DownConvert(dst []byte, b Batch, toMagic int8, fromOffset int64, budget int) ([]byte, error) {
	switch {
	case b.Magic() <= toMagic:
		return append(dst, b...), nil
	case b.IsControl():
		return dst, nil
	case b.Codec() >= Zstd:
		return dst, failf(ErrUnsupportedCodec, "magic %d cannot carry %v; the consumer needs a newer Fetch version", toMagic, b.Codec())
	}
	if err := b.CheckCRC(); err != nil {
		return dst, err
	}
	return inTurn(b.Codec(), budget, func(budget int) ([]byte, error) { return appendLegacy(dst, b, toMagic, fromOffset, budget) })
}

func appendLegacy(dst []byte, b Batch, toMagic int8, fromOffset int64, budget int) ([]byte, error) {
	w := newLegacyWriter(b, toMagic)
	defer w.messages.release()
	plain := w.codec == None
	if plain { // the messages need no wrapper, and so no copy
		w.messages = &buffer{bytes: slices.Grow(dst, len(b))}
	}
	for record, err := range b.Records(budget) {
		if err != nil {
			return dst, err
		}
		if !plain || record.Offset >= fromOffset {
			w.add(&record)
		}
	}
	if plain {
		return w.messages.bytes, nil
	}
	return w.appendTo(dst), nil
}
