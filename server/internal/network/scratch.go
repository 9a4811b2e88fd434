package network

import "weak"

// Scratch keeps a connection's T from one request to the next, without keeping it from the
// garbage collector. So a busy connection allocates nothing, and an idle one soon holds nothing.
// The zero value is empty. One goroutine uses it at a time.
type Scratch[T any] struct{ kept weak.Pointer[T] }

// Get returns the T of the last call, or a zero one if that has been collected.
func (s *Scratch[T]) Get() *T {
	value := s.kept.Value()
	if value == nil {
		value = new(T)
		s.kept = weak.Make(value)
	}
	return value
}
