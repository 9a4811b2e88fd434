package txncmd

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/millrace-broker/millrace/cmd/millrace/internal/client"
)

// checkDescribeAccess fails unless we may describe every transactional id. A listing silently omits the others, and
// their transactions would seem to hang.
//
// An id is judged by the ACLs that match it, so it is enough to try the name in each ACL, and one that none has.
func checkDescribeAccess(ctx context.Context, c *client.Client) error {
	const cannotTell = "cannot tell which transactions hang without Describe on the cluster and on every transactional id"
	found, err := c.ListACLs(ctx, func(a client.ACL) bool { return a.Type == kmsg.ACLResourceTypeTransactionalId })
	if errors.Is(err, client.ErrNoAuthorizer) {
		return nil
	} else if err != nil {
		return fmt.Errorf("%s: %w", cannotTell, err)
	}
	req := &kmsg.DescribeTransactionsRequest{TransactionalIDs: []string{rand.Text()}}
	for _, a := range found {
		req.TransactionalIDs = append(req.TransactionalIDs, a.Name)
		if a.Pattern == kmsg.ACLResourcePatternTypePrefixed { // a literal ACL may allow the prefix itself
			req.TransactionalIDs = append(req.TransactionalIDs, a.Name+rand.Text())
		}
	}
	brokers, err := c.Admin.ListBrokers(ctx)
	if len(brokers) == 0 {
		return errors.Join(errors.New("no broker is up"), err)
	}
	// Any broker checks the permission before it says that it is not the coordinator.
	resp, err := req.RequestWith(ctx, c.Broker(int(brokers[0].NodeID)))
	if err != nil {
		return fmt.Errorf("describe transactions: %w", err)
	}
	for _, state := range resp.TransactionStates {
		if state.ErrorCode == kerr.TransactionalIDAuthorizationFailed.Code {
			return errors.New(cannotTell)
		}
	}
	return nil
}
