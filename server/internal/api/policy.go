package api

// Policy says what a client may do, and how fast.
type Policy struct{}
