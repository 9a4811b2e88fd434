// Package errcode turns errors into Kafka's error codes.
//
// Code above the engine returns franz-go's kerr values, bare or through New.
// The engine's own errors are translated here. Those of the store mean different
// things to different requests, so whoever calls the store translates them.
package errcode

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/millrace-broker/millrace/engine"
	"github.com/millrace-broker/millrace/internal/vfs"
	"github.com/millrace-broker/millrace/segment/batch"
)

// maxMessageBytes bounds text that may echo a request, which would otherwise
// not fit the length prefix of a string.
const maxMessageBytes = 1024

var translations = []struct {
	cause error
	code  *kerr.Error
}{
	{batch.ErrInvalidTimestamp, kerr.InvalidTimestamp},
	{batch.ErrTooLarge, kerr.MessageTooLarge},
	{batch.ErrUnsupportedCodec, kerr.UnsupportedCompressionType},
	{batch.ErrInvalidRecord, kerr.InvalidRecord},
	{batch.ErrCorrupt, kerr.CorruptMessage},
	{batch.ErrPartial, kerr.CorruptMessage},
	{engine.ErrCorruptLog, kerr.CorruptMessage},
	{engine.ErrOffsetOutOfRange, kerr.OffsetOutOfRange},
	{engine.ErrOffline, kerr.KafkaStorageError},
	{engine.ErrStalled, kerr.KafkaStorageError},
	{engine.ErrDiskFull, kerr.KafkaStorageError},
	{engine.ErrClosed, kerr.NotLeaderForPartition},
	{engine.ErrNoLog, kerr.NotLeaderForPartition},
	{engine.ErrTopicIDMismatch, kerr.InconsistentTopicID},
	{engine.ErrBatchLargerThanSegment, kerr.RecordListTooLarge},
	{engine.ErrOutOfOrderSequence, kerr.OutOfOrderSequenceNumber},
	// Producers of every age retry this code, in order and without fetching metadata first.
	{engine.ErrFirstBatchMissing, kerr.NotEnoughReplicas},
	{engine.ErrTooManyProducers, kerr.NotEnoughReplicas},
	{engine.ErrProducerFenced, kerr.InvalidProducerEpoch},
	{engine.ErrCoordinatorFenced, kerr.TransactionCoordinatorFenced},
	{engine.ErrInvalidTxnState, kerr.InvalidTxnState},
	{context.DeadlineExceeded, kerr.RequestTimedOut},
	{context.Canceled, kerr.RequestTimedOut},
}

type explained struct {
	code    *kerr.Error
	message string
}

func (e *explained) Error() string { return e.message }
func (e *explained) Unwrap() error { return e.code }

// New returns an error with a code and a message for the client.
func New(code *kerr.Error, format string, args ...any) error {
	return &explained{code, fmt.Sprintf(format, args...)}
}

// Of returns the code for err: 0 for nil, UNKNOWN_SERVER_ERROR for what has none.
func Of(err error) int16 {
	if err == nil {
		return 0
	}
	if coded, ok := errors.AsType[*kerr.Error](err); ok {
		return coded.Code
	}
	for _, t := range translations {
		if errors.Is(err, t.cause) {
			return t.code.Code
		}
	}
	if vfs.IsExhausted(err) { // it passes, so the client should retry
		return kerr.KafkaStorageError.Code
	}
	return kerr.UnknownServerError.Code
}

// Message returns what to tell the client of err, or nil if its code says it all.
func Message(err error) *string {
	if _, bare := err.(*kerr.Error); err == nil || bare { //nolint:errorlint // a wrapped code has more to say
		return nil
	}
	message := Clip(err.Error())
	return &message
}

// Clip bounds text that a peer chose, for a reply or a log line.
func Clip(text string) string {
	if len(text) <= maxMessageBytes {
		return text
	}
	return strings.ToValidUTF8(text[:maxMessageBytes], "") + "..."
}
