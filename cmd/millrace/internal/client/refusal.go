package client

import (
	"cmp"
	"context"
	"errors"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/millrace-broker/millrace/internal/sched"
)

// Refusal describes a broker's error code, with the broker's message if there is one. Nil stays nil.
func Refusal(err error, message string) error {
	code, ok := errors.AsType[*kerr.Error](err)
	if !ok {
		return err
	}
	if message == "" {
		message = code.Description
	}
	return refusal{code, strings.TrimSuffix(strings.TrimSpace(message), ".")}
}

// RefusalOf is [Refusal] for the fields of a response. It returns nil for code 0.
func RefusalOf(code int16, message *string) error {
	return Refusal(kerr.ErrorForCode(code), *cmp.Or(message, new("")))
}

type refusal struct {
	code    *kerr.Error
	message string
}

func (r refusal) Error() string { return r.message + " (" + r.code.Message + ")" }
func (r refusal) Unwrap() error { return r.code }

// RetryCoordinator repeats a request while its coordinator is starting or moving, as every one is when a cluster first uses
// groups or transactions. When ctx ends, the last refusal is returned.
func RetryCoordinator[T any](ctx context.Context, request func() (T, error)) (T, error) {
	for {
		answer, err := request()
		starting := errors.Is(err, kerr.CoordinatorNotAvailable) || errors.Is(err, kerr.CoordinatorLoadInProgress) ||
			errors.Is(err, kerr.NotCoordinator)
		if !starting || sched.Sleep(ctx, 50*time.Millisecond) != nil {
			return answer, err
		}
	}
}
