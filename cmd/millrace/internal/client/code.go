package client

import (
	"cmp"

	"github.com/twmb/franz-go/pkg/kerr"
)

// RefusalOf is [Refusal] for the fields of a response. It returns nil for code 0.
func RefusalOf(code int16, message *string) error {
	return Refusal(kerr.ErrorForCode(code), *cmp.Or(message, new("")))
}
