package api

// Settings is what the requests for dynamic settings work on.
type Settings struct{}
