//go:build integration && linux

package faults

import (
	"fmt"
	"math"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/millrace-broker/millrace/test/internal/harness"
	"github.com/millrace-broker/millrace/test/internal/history"
)

// writer is a producer that a script drives one call at a time. Every call has to succeed.
type writer struct {
	*script
	name   string
	client *kgo.Client
	sent   int
	// transaction is the latest, and zero for a writer without transactions.
	transaction history.TransactionID
}

func (s *script) newWriter(role string, options ...kgo.Opt) *writer {
	patient := []kgo.Opt{kgo.RequestRetries(math.MaxInt32), kgo.RetryTimeout(harness.Patience)}
	client, err := s.load.newProducer(append(patient, options...)...)
	harness.Check(s.t, err)
	s.t.Cleanup(client.Close)
	w := &writer{script: s, name: fmt.Sprint(s.topic, "-", role), client: client}
	s.writers = append(s.writers, w)
	return w
}

// newTransactor returns a writer whose name is its transactional id.
// The version of its transactions goes by the seed, and differs between the stores.
func (s *script) newTransactor(role string) *writer {
	id := fmt.Sprint(s.topic, "-", role)
	versions := transactionsV1()
	if s.onQuorum == (s.seed%2 == 0) {
		versions = harness.ByName()
	}
	return s.newWriter(role, kgo.TransactionalID(id), kgo.TransactionTimeout(2*harness.Patience), versions)
}

// put writes a record and returns its offset.
func (w *writer) put(p history.Partition, key string) int64 {
	return w.write(history.Write{Partition: p, Key: key})
}

func (w *writer) write(write history.Write) (offset int64) {
	w.sent++
	write.Value, write.Transaction = history.Value{Writer: w.name, Number: w.sent}, w.transaction
	result := make(chan error, 1)
	w.load.send(w.client, write, func(at int64, err error) {
		offset = at
		result <- err
	})
	select {
	case err := <-result:
		harness.Check(w.t, err)
	case <-time.After(harness.Patience):
		w.t.Fatalf("%s got no answer from %s", w.name, write.Partition)
	}
	return offset
}

// begin opens a transaction with a record in each of the partitions, under a key of its own.
func (w *writer) begin(partitions ...history.Partition) {
	harness.Check(w.t, w.client.BeginTransaction())
	w.transaction = history.TransactionID{Writer: w.name, Number: w.transaction.Number + 1}
	w.recordOutcome(history.Aborted) // until a commit is asked for
	for _, p := range partitions {
		w.put(p, history.Value(w.transaction).String())
	}
}

// end lets the run go on after a failure, so that the checker can say what became of the records.
func (w *writer) end(commit kgo.TransactionEndTry) (ok bool) {
	outcome, err := w.load.endTransaction(w.client, commit)
	w.recordOutcome(outcome)
	if err != nil {
		w.t.Errorf("ending transaction %s: %v", history.Value(w.transaction), err)
	}
	return err == nil
}

func (w *writer) recordOutcome(outcome history.Outcome) {
	w.load.record(func(h *history.History) { h.Transactions[w.transaction] = outcome })
}
