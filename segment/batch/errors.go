package batch

import (
	"errors"
	"fmt"
)

// The kinds of failure, for errors.Is. Each but ErrPartial has a Kafka error code.
var (
	// ErrCorrupt is a bad checksum, length or compressed stream (CORRUPT_MESSAGE).
	ErrCorrupt = errors.New("corrupt batch")
	// ErrInvalidRecord is an intact batch whose content breaks a rule (INVALID_RECORD).
	ErrInvalidRecord = errors.New("invalid record")
	// ErrInvalidTimestamp is a timestamp that the topic does not accept (INVALID_TIMESTAMP).
	ErrInvalidTimestamp = errors.New("invalid timestamp")
	// ErrTooLarge is a batch above the size limit or the decompression budget (MESSAGE_TOO_LARGE).
	ErrTooLarge = errors.New("batch too large")
	// ErrUnsupportedCodec is a codec that is unknown, or that the format
	// cannot carry (UNSUPPORTED_COMPRESSION_TYPE).
	ErrUnsupportedCodec = errors.New("unsupported compression codec")
	// ErrPartial means that the data ends inside an entry.
	ErrPartial = errors.New("partial batch")
)

// maxRecordErrors bounds the answer to a batch in which every record is bad.
const maxRecordErrors = 100

// RecordError says why one record was refused. Index counts from the first
// record that the producer sent.
type RecordError struct {
	Index   int32
	Message string
}

// RecordErrors lists the first records that made [Validate] refuse a batch. It
// arrives wrapped together with [ErrInvalidRecord] or [ErrInvalidTimestamp].
type RecordErrors []RecordError

func (e RecordErrors) Error() string {
	if len(e) == 0 {
		return "no record was refused"
	}
	first := fmt.Sprintf("record %d: %s", e[0].Index, e[0].Message)
	if len(e) > 1 {
		return first + " (later records were refused too)"
	}
	return first
}

// failf returns an error of the given kind with its cause spelled out.
func failf(kind error, format string, args ...any) error {
	return fmt.Errorf("%w: %s", kind, fmt.Sprintf(format, args...))
}
