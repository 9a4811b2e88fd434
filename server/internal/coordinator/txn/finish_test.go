package txn

import (
	"errors"
	"slices"
	"testing"

	"github.com/millrace-broker/millrace/internal/kafka"

	"github.com/millrace-broker/millrace/internal/store/embedded"
	"github.com/millrace-broker/millrace/internal/store/znode"
	"github.com/millrace-broker/millrace/server/internal/coordinator/txn/ledger"
)

func TestOnlyTheStoreSaysThatAPartitionNeedsNoMarker(t *testing.T) {
	ctx, tree := t.Context(), embedded.InMemory()
	conn := tree.Connect()
	err := znode.CreateRoots(ctx, conn)
	for _, created := range znode.CreateTopics(ctx, conn, []znode.NewTopic{{Name: "doomed", Replicas: [][]int32{{1}}}, {Name: "live", Replicas: [][]int32{{1}}}}) {
		err = errors.Join(err, created.Err)
	}
	if err = errors.Join(append(znode.MarkForDeletion(ctx, conn, "doomed"), err)...); err != nil {
		t.Fatal(err)
	}

	c := &Coordinator{opts: Options{Store: conn}}
	unannounced := kafka.Partition{Topic: "live", Index: 0}
	want := []kafka.Partition{{Topic: "doomed", Index: 0}, {Topic: "gone", Index: 0}, {Topic: "live", Index: 1}}
	unknown := ledger.NewPartitions(append(slices.Clone(want), unannounced))
	if gone, err := c.deleted(ctx, unknown); !slices.Equal(gone, want) || err == nil {
		t.Errorf("got %v, %v; want %v, and an error for %s", gone, err, want, unannounced)
	}

	if err := errors.Join(conn.Close(), tree.Close()); err != nil {
		t.Fatal(err)
	}
	if gone, err := c.deleted(ctx, unknown); len(gone) > 0 || err == nil {
		t.Errorf("without a store: got %v, %v; want only an error", gone, err)
	}
}
