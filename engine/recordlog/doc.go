// Package recordlog is an append-only log of records for Go programs. It is a small front for the engine of the
// Millrace broker, and keeps Kafka's format on disk.
//
// [Open] gives a [Log] in a directory of its own. What [Log.Append] has returned survives a power cut, and nothing is
// deleted unless [Settings] say so. [OpenReader] reads a partition of a directory that another program owns, such as
// a running broker.
//
// Everything is safe for concurrent use.
package recordlog

import (
	"errors"

	"github.com/millrace-broker/millrace/engine"
)

// Errors to test for with errors.Is. The engine's others, such as [engine.ErrDiskFull], pass through.
var (
	// ErrConflict means that the log does not end where [Log.AppendAt] expected. Nothing was written.
	ErrConflict = errors.New("the log has another end")
	// ErrOutOfRange means that an offset has been deleted, or lies beyond the end.
	ErrOutOfRange = engine.ErrOffsetOutOfRange
	// ErrClosed means that [Log.Close] has been called.
	ErrClosed = engine.ErrClosed
)
