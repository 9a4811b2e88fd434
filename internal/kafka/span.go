package kafka

import "fmt"

// Span is a range of offsets, both ends included.
type Span struct {
	First int64 `json:"first"`
	Last  int64 `json:"last"`
}

func (s Span) String() string {
	if s.First == s.Last {
		return fmt.Sprint("offset ", s.First)
	}
	return fmt.Sprint("offsets ", s.First, " to ", s.Last)
}
