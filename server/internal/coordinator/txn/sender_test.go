package txn

import (
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/millrace-broker/millrace/server/internal/coordinator/txn/ledger"
	"github.com/millrace-broker/millrace/server/internal/peer"
)

// heldLink shows a test each request, and answers when the test does.
type heldLink struct {
	requests  chan kmsg.Request
	responses chan kmsg.Response
}

func (l heldLink) Request(ctx context.Context, req kmsg.Request) (kmsg.Response, error) {
	l.requests <- req
	select {
	case resp := <-l.responses:
		return resp, nil
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

func (heldLink) Close() {}

func (l heldLink) expect(t *testing.T, want ...string) {
	t.Helper()
	var got []string
	req, _ := (<-l.requests).(*kmsg.AddPartitionsToTxnRequest)
	for _, question := range req.Transactions {
		got = append(got, question.TransactionalID)
	}
	if !slices.Equal(got, want) {
		t.Errorf("the request asks about %.20q, want %.20q", got, want)
	}
}

func startSender(t *testing.T) (*sender, heldLink) {
	t.Helper()
	link := heldLink{make(chan kmsg.Request, 1), make(chan kmsg.Response)}
	c := newSender(func(int32) peer.Link { return link }, sendVerifications)
	t.Cleanup(c.close)
	return c, link
}

func sendCall(ctx context.Context, c *sender, id string) *call {
	e := &call{ctx: ctx, id: id, partitions: ledger.Partitions{{Topic: "t", Index: 0}, {Topic: "t", Index: 1}}}
	c.send(1, e)
	return e
}

func wantOutcomes(t *testing.T, e *call, want ...error) {
	t.Helper()
	if <-e.done; !slices.EqualFunc(e.outcomes, want, errors.Is) {
		t.Errorf("%s: got %v, want %v", e.id, e.outcomes, want)
	}
}

func TestCallsThatPileUpShareARequest(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c, link := startSender(t)
		sendCall(t.Context(), c, "first")
		link.expect(t, "first")
		abandoned, abandon := context.WithCancel(t.Context())
		sendCall(abandoned, c, "abandoned")
		abandon()
		for _, id := range []string{"a", "b", "a", "c"} {
			sendCall(t.Context(), c, id)
		}
		link.responses <- &kmsg.AddPartitionsToTxnResponse{}
		link.expect(t, "a", "b", "c")

		var long []string
		for i := range 3 {
			long = append(long, fmt.Sprint(i, strings.Repeat("x", maxRequestBytes/2)))
			sendCall(t.Context(), c, long[i])
		}
		link.responses <- &kmsg.AddPartitionsToTxnResponse{}
		link.expect(t, "a", long[0], long[1])
		link.responses <- &kmsg.AddPartitionsToTxnResponse{}
		link.expect(t, long[2])
	})
}

func TestOnlyAnAnswerIsASuccess(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c, link := startSender(t)
		partly := sendCall(t.Context(), c, "a")
		link.expect(t, "a")
		topics := []kmsg.AddPartitionsToTxnResponseTransactionTopic{{
			Topic: "t", Partitions: []kmsg.AddPartitionsToTxnResponseTransactionTopicPartition{{Partition: 1}, {Partition: 5}},
		}}
		answers := []kmsg.AddPartitionsToTxnResponseTransaction{{TransactionalID: "a", Topics: topics}, {TransactionalID: "unasked", Topics: topics}}
		link.responses <- &kmsg.AddPartitionsToTxnResponse{Transactions: answers}
		wantOutcomes(t, partly, errUnanswered, nil)

		refused := sendCall(t.Context(), c, "a")
		link.expect(t, "a")
		link.responses <- &kmsg.AddPartitionsToTxnResponse{ErrorCode: kerr.ClusterAuthorizationFailed.Code, Transactions: answers}
		wantOutcomes(t, refused, kerr.ClusterAuthorizationFailed, kerr.ClusterAuthorizationFailed)

		inFlight := sendCall(t.Context(), c, "a")
		link.expect(t, "a")
		queued := sendCall(t.Context(), c, "b")
		c.close()
		wantOutcomes(t, inFlight, context.Canceled, context.Canceled)
		wantOutcomes(t, queued, context.Canceled, context.Canceled)
		wantOutcomes(t, sendCall(t.Context(), c, "c"), net.ErrClosed, net.ErrClosed)
	})
}
