package engine

import (
	"errors"

	"github.com/millrace-broker/millrace/engine/internal/producers"
)

// Errors to test for with errors.Is. An append may also fail with those of package batch.
var (
	// ErrNoLog means that the engine does not hold the partition.
	ErrNoLog = errors.New("no such log")
	// ErrOffline means that the log's directory has failed, or that the log is damaged and set aside.
	ErrOffline = errors.New("log is offline")
	// ErrClosed means that the log was deleted or replaced, or that the engine is not running.
	ErrClosed = errors.New("log is closed")
	// ErrDiskFull means that nothing was written for lack of space. A later attempt may succeed.
	ErrDiskFull = errors.New("disk is full")
	// ErrStalled means that a log directory does not answer. The work may still be done, once it does.
	ErrStalled = errors.New("log directory is stalled")
	// ErrCorruptLog means that a read met damaged bytes.
	ErrCorruptLog = errors.New("log is corrupt")
	// ErrOffsetOutOfRange means that an offset lies outside the log's bounds.
	ErrOffsetOutOfRange = errors.New("offset out of range")
	// ErrTopicIDMismatch means that the log belongs to another topic of the same name.
	ErrTopicIDMismatch = errors.New("log has another topic id")
	// ErrBatchLargerThanSegment means that a batch is above Config.SegmentBytes.
	ErrBatchLargerThanSegment = errors.New("batch is larger than a segment")

	// ErrOutOfOrderSequence means that an idempotent producer has skipped or repeated sequence numbers.
	ErrOutOfOrderSequence = producers.ErrOutOfOrderSequence
	// ErrFirstBatchMissing means that the log knows no batch of a producer whose sequence is not 0.
	// The producer should send its earliest unacknowledged batch again, which is accepted in the end.
	ErrFirstBatchMissing = producers.ErrFirstBatchMissing
	// ErrTooManyProducers means that a new producer is held back by Options.MaxProducers. A later attempt may succeed.
	ErrTooManyProducers = producers.ErrTooManyProducers
	// ErrProducerFenced means that the producer id has been seen with a later epoch.
	ErrProducerFenced = producers.ErrProducerFenced
	// ErrCoordinatorFenced means that a later coordinator has written a marker for the producer.
	ErrCoordinatorFenced = producers.ErrCoordinatorFenced
	// ErrInvalidTxnState means a transactional write that was not verified, or a plain one within a transaction.
	ErrInvalidTxnState = producers.ErrInvalidTxnState
)
