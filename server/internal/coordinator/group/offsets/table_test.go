package offsets

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/millrace-broker/millrace/internal/kafka"

	"github.com/millrace-broker/millrace/internal/coordrecord"
)

var (
	orders   = kafka.Partition{Topic: "orders"}
	payments = kafka.Partition{Topic: "payments"}
)

const none = -1

func at(offset int64) coordrecord.Offset { return coordrecord.Offset{Offset: offset} }

func want(t *testing.T, table *Table, p kafka.Partition, wantOffset int64, wantStable bool) {
	t.Helper()
	offset, found, stable := table.Get(p)
	if !found {
		offset.Offset = none
	}
	if offset.Offset != wantOffset || stable != wantStable {
		t.Fatalf("%s is at %d, stable %v; want %d, %v", p, offset.Offset, stable, wantOffset, wantStable)
	}
}

func TestOffsetIsUnstableFromTheWriteToTheMarker(t *testing.T) {
	var table Table
	table.Commit(orders, at(1), 0)
	table.BeginWrite(orders)
	want(t, &table, orders, 1, false)
	table.Stage(7, orders, at(2), 1)
	table.EndWrite(orders)
	want(t, &table, orders, 1, false)
	want(t, &table, payments, none, true)
	table.EndTransaction(7, true, 2)
	want(t, &table, orders, 2, true)
}

func TestLateMarkerLeavesTheNextTransactionPending(t *testing.T) {
	var table Table
	table.Stage(7, orders, at(1), 0)
	table.Stage(7, payments, at(2), 2)
	if !table.EndTransaction(7, true, 1) {
		t.Error("nothing is said to be pending")
	}
	want(t, &table, orders, 1, true)
	want(t, &table, payments, none, false)
}

// event is a record in the log. A marker has no partition; a plain commit and a tombstone have no producer.
type event struct {
	partition          kafka.Partition
	producer           int64
	tombstone, commits bool
}

// lookBack is the model: the latest record for p that is not aborted or pending decides.
func lookBack(log []event, p kafka.Partition) (offset int64, stable bool) {
	offset, stable = none, true
	fate := map[int64]bool{0: true}
	for i, e := range slices.Backward(log) {
		committed, ended := fate[e.producer]
		switch {
		case e.partition == kafka.Partition{}:
			fate[e.producer] = e.commits
		case e.partition != p:
		case e.tombstone:
			return offset, stable
		case !ended:
			stable = false
		case committed && offset == none:
			offset = int64(i)
		}
	}
	return offset, stable
}

func TestTableFollowsTheLog(t *testing.T) {
	partitions := []kafka.Partition{orders, payments, {Topic: "orders", Index: 1}}
	for seed := range uint64(200) {
		rng := rand.New(rand.NewPCG(seed, 0))
		var table Table
		var log []event
		for i := range int64(60) {
			e := event{partition: partitions[rng.IntN(len(partitions))]}
			switch rng.IntN(6) {
			case 0:
				table.Commit(e.partition, at(i), i)
			case 1:
				e.tombstone = true
				table.Delete(e.partition)
			case 2, 3:
				e.producer = 1 + rng.Int64N(2)
				table.Stage(e.producer, e.partition, at(i), i)
			default:
				e = event{producer: 1 + rng.Int64N(2), commits: rng.IntN(2) == 0}
				table.EndTransaction(e.producer, e.commits, i)
			}
			log = append(log, e)
			for _, p := range partitions {
				offset, stable := lookBack(log, p)
				if want(t, &table, p, offset, stable); table.Has(p) != (offset != none || !stable) {
					t.Fatalf("seed %d: %s has a slot that it does not need", seed, p)
				}
			}
		}
	}
}

func TestExpiry(t *testing.T) {
	const now, retention = 1000, 100
	old := coordrecord.Offset{CommitTimeMs: now - retention}
	for name, c := range map[string]struct {
		offset  coordrecord.Offset
		usage   Usage
		pending bool
		expires bool
	}{
		"old and unused":             {offset: old, expires: true},
		"recent":                     {offset: coordrecord.Offset{CommitTimeMs: now - retention + 1}},
		"consumed":                   {offset: old, usage: Usage{Topics: map[string]bool{"orders": true}}},
		"another topic is consumed":  {offset: old, usage: Usage{Topics: map[string]bool{"payments": true}}, expires: true},
		"subscriptions unknown":      {offset: old, usage: Usage{Everything: true}},
		"members left lately":        {offset: old, usage: Usage{LastMemberMs: now - 1}},
		"members left long ago":      {offset: old, usage: Usage{LastMemberMs: 1}, expires: true},
		"reset after they left":      {offset: coordrecord.Offset{CommitTimeMs: now}, usage: Usage{LastMemberMs: 1}},
		"a transaction is pending":   {offset: old, pending: true},
		"own retention, short":       {offset: coordrecord.Offset{CommitTimeMs: now, ExpireTimeMs: ExpireTime(now, 0)}, expires: true},
		"own retention, without end": {offset: coordrecord.Offset{ExpireTimeMs: ExpireTime(now, math.MaxInt64)}},
	} {
		var table Table
		if table.Commit(orders, c.offset, 0); c.pending {
			table.Stage(7, orders, at(1), 1)
		}
		if got := table.Expired(now, retention, c.usage); (len(got) > 0) != c.expires {
			t.Errorf("%s: expired %v", name, got)
		}
	}
}

func TestOrphanIsHiddenAndDueUntilItIsOverwritten(t *testing.T) {
	var table Table
	table.Commit(orders, at(5), 0)
	table.Commit(payments, at(6), 1)
	orphans := table.Orphan(map[string][]int32{"orders": {0, 1}})
	want(t, &table, orders, none, true)
	want(t, &table, payments, 6, true)
	if due := table.Expired(0, 1, Usage{Everything: true}); !slices.Equal(due, orphans) || len(due) != 1 {
		t.Errorf("orphans are %v, and due for a tombstone %v", orphans, due)
	}
	table.Commit(orders, at(1), 2)
	want(t, &table, orders, 1, true)
}
