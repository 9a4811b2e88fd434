package etcd

import (
	"cmp"
	"context"
	"errors"
	"math/rand/v2"
	"time"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"golang.org/x/sync/errgroup"

	"github.com/millrace-broker/millrace/internal/sched"
	"github.com/millrace-broker/millrace/internal/store"
)

// What etcd must allow a request. A transaction grows by the reads and comparisons that go with it.
const (
	MaxRequestOps   = 1 << 17
	MaxRequestBytes = 8 << 20
)

const (
	// commitBytes bounds a commit that holds several transactions.
	commitBytes = 256 << 10
	// commitsAtOnce lets one commit be worked out while another is synced.
	commitsAtOnce = 3
	// longestRivalPause bounds the random wait by which writers of the same node stop getting in each other's way.
	longestRivalPause = 50 * time.Millisecond
)

// Multi implements [store.Store].
func (s *Store) Multi(ctx context.Context, ops ...store.Op) ([]store.Result, error) {
	outcome := s.MultiEach(ctx, [][]store.Op{ops})[0]
	return outcome.Results, outcome.Err
}

// MultiEach implements [store.Store].
func (s *Store) MultiEach(ctx context.Context, txns [][]store.Op) []store.Outcome {
	outcomes := make([]store.Outcome, len(txns))
	var valid [][]store.Op
	var positions []int
	for i, ops := range txns {
		if outcomes[i].Err = store.CheckTxn(ops, ""); outcomes[i].Err == nil {
			valid, positions = append(valid, ops), append(positions, i)
		}
	}
	current := s.current.Load()
	var group errgroup.Group
	group.SetLimit(commitsAtOnce)
	for _, run := range store.Pack(valid, commitBytes) {
		own := positions[:len(run)]
		positions = positions[len(run):]
		group.Go(func() error {
			for i, outcome := range current.write(ctx, run) {
				outcomes[own[i]] = outcome
			}
			return nil
		})
	}
	_ = group.Wait() // The errors are in the outcomes.
	return outcomes
}

// write applies transactions in one commit.
func (s *session) write(ctx context.Context, txns [][]store.Op) []store.Outcome {
	outcomes := make([]store.Outcome, len(txns))
	var d *draft
	var doubted bool
	err := s.retry(ctx, func(ctx context.Context) error {
		for pause := time.Millisecond; ; pause = min(2*pause, longestRivalPause) {
			d = newDraft(s.id, time.Now().UnixMilli(), txns, d)
			answer, err := s.readOnce(ctx, d.ranges())
			if err == nil {
				err = d.load(answer)
			}
			if err != nil {
				return err
			}
			for i, ops := range txns {
				outcomes[i] = d.transact(ops)
			}
			commit := d.commit()
			if len(commit.Success) == 0 {
				return nil
			}
			if answer, err = s.kv.Txn(ctx, commit); err != nil {
				doubted = true
				s.doubts.Add(1)
				return err
			}
			if answer.Succeeded {
				fillInRevision(txns, outcomes, answer.Header)
				return nil
			}
			if err := sched.Sleep(ctx, rand.N(pause)); err != nil {
				return err
			}
		}
	})
	for i := range outcomes {
		if err != nil {
			outcomes[i] = store.Outcome{Err: err}
		}
		if doubted && outcomes[i].Err != nil {
			outcomes[i].Err = errors.Join(outcomes[i].Err, store.ErrMaybeApplied)
		}
	}
	return outcomes
}

func fillInRevision(txns [][]store.Op, outcomes []store.Outcome, header *pb.ResponseHeader) {
	for i, outcome := range outcomes {
		for j := range outcome.Results {
			if stat := &outcome.Results[j].Stat; txns[i][j].Kind == store.OpSet {
				stat.Czxid, stat.Mzxid = cmp.Or(stat.Czxid, header.GetRevision()), header.GetRevision()
			}
		}
	}
}
