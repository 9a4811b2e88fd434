package api

import (
	"cmp"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/millrace-broker/millrace/internal/coordrecord"
	"github.com/millrace-broker/millrace/internal/kafka"
	"github.com/millrace-broker/millrace/server/internal/coordinator/txn/ledger"
	"github.com/millrace-broker/millrace/server/internal/errcode"
)

func (s *Server) listTransactions(c *call, req *kmsg.ListTransactionsRequest) *kmsg.ListTransactionsResponse {
	resp := kmsg.NewPtrListTransactionsResponse()
	pattern, err := idPattern(req)
	if err != nil {
		resp.ErrorCode = kerr.InvalidRegularExpression.Code
		return resp
	}
	slices.Sort(req.ProducerIDFilters)
	slices.Sort(req.StateFilters)
	resp.UnknownStateFilters = slices.DeleteFunc(slices.Compact(slices.Clone(req.StateFilters)), isTransactionState)
	nowMs := time.Now().UnixMilli()
	resp.ErrorCode = errcode.Of(s.Transactions.List(func(id string, t *ledger.Txn) {
		oldEnough := req.DurationFilterMillis < 0 || nowMs-t.StartTimeMs > req.DurationFilterMillis
		if oldEnough && passesFilter(req.ProducerIDFilters, t.Producer.ID) && passesFilter(req.StateFilters, t.State.String()) {
			name, _ := coordrecord.Name(id) // one that would not fit stays as it is
			resp.TransactionStates = append(resp.TransactionStates, kmsg.ListTransactionsResponseTransactionState{
				TransactionalID: name, ProducerID: t.Producer.ID, TransactionState: t.State.String(),
			})
		}
	}))
	// These two take time, and so come after the coordinator's locks.
	resp.TransactionStates = slices.DeleteFunc(resp.TransactionStates, func(t kmsg.ListTransactionsResponseTransactionState) bool {
		return !c.permits(kmsg.ACLOperationDescribe, kmsg.ACLResourceTypeTransactionalId, t.TransactionalID) ||
			pattern != nil && !pattern.Matches(t.TransactionalID)
	})
	slices.SortFunc(resp.TransactionStates, func(a, b kmsg.ListTransactionsResponseTransactionState) int {
		return cmp.Compare(a.TransactionalID, b.TransactionalID)
	})
	return resp
}

// idPattern returns nil for a request that takes any id.
func idPattern(req *kmsg.ListTransactionsRequest) (*kafka.Pattern, error) {
	if text := textOf(req.TransactionalIDPattern); text != "" {
		return kafka.CompilePattern(text)
	}
	return nil, nil
}

func isTransactionState(name string) bool {
	for state := coordrecord.Empty; state <= coordrecord.PrepareEpochFence; state++ {
		if state.String() == name {
			return true
		}
	}
	return false
}

// passesFilter reports whether a sorted filter is empty or holds value.
func passesFilter[T cmp.Ordered](filter []T, value T) bool {
	_, found := slices.BinarySearch(filter, value)
	return found || len(filter) == 0
}
