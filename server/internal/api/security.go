package api

// Security is what authentication works on.
type Security struct{}
