package client

import (
	"context"
	"errors"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/millrace-broker/millrace/internal/sched"
)

// RetryCoordinator repeats a request while its coordinator is starting or moving, as every one is when a cluster first uses
// groups or transactions. When ctx ends, the last refusal is returned.
func RetryCoordinator[T any](ctx context.Context, request func() (T, error)) (T, error) {
	for {
		answer, err := request()
		starting := errors.Is(err, kerr.CoordinatorNotAvailable) || errors.Is(err, kerr.CoordinatorLoadInProgress) || errors.Is(err, kerr.NotCoordinator)
		if !starting || sched.Sleep(ctx, 50*time.Millisecond) != nil {
			return answer, err
		}
	}
}
