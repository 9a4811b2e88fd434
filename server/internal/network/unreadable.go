package network

import "io"

// UnreadableError is the detail of a Flush that failed because of a file range, and not of the peer.
type UnreadableError struct {
	from  io.ReaderAt // nil if it is one of several mapped ranges
	cause error
}

func unreadable(from io.ReaderAt, cause error) error {
	return &RefusalError{Cause: "records changed or became unreadable while being sent", Detail: &UnreadableError{from, cause}}
}

func (e *UnreadableError) Error() string { return "read records: " + e.cause.Error() }

func (e *UnreadableError) Unwrap() error { return e.cause }

// Concerns reports whether data may be the range that failed.
func (e *UnreadableError) Concerns(data FileRange) bool {
	return e.from == data || e.from == nil && data.Mapped() != nil
}
