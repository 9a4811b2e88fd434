package txn

import (
	"context"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/millrace-broker/millrace/server/internal/coordinator/txn/ledger"
)

type oldCoordinator struct{}

func (oldCoordinator) Request(context.Context, kmsg.Request) (kmsg.Response, error) {
	return nil, kerr.UnsupportedVersion
}

func TestWritesGoAheadIfTheCoordinatorIsTooOldToVerify(t *testing.T) {
	e := &call{id: "a", partitions: ledger.Partitions{{Topic: "t"}}}
	e.fail(errUnanswered)
	if err := sendVerifications(t.Context(), oldCoordinator{}, []*call{e}); err != nil || e.outcomes[0] != nil {
		t.Errorf("got %v and %v", err, e.outcomes)
	}
}
