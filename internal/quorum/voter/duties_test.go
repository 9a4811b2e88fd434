package voter

import (
	"log/slog"
	"testing"
	"time"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"

	"github.com/millrace-broker/millrace/internal/quorum"
)

func TestADatabaseShrinksThoughNothingIsWrittenAfterItsCompaction(t *testing.T) {
	check := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	dir, ticket, self := quorum.Dir(t.TempDir()), quorum.NewTicket(), quorum.Member{Node: 1, Address: "127.0.0.1:1"}
	check(writeTicket(dir, ticket))
	m, err := startMember(t.Context(), memberOptions{
		self: self, dir: dir.Copy(), members: []quorum.Member{self}, tls: ticketTLS(dir, ticket), log: slog.New(slog.DiscardHandler),
	})
	check(err)
	defer m.close()
	m.electAlone(t.Context())
	const valueBytes = 1 << 20
	for range minFreeBytes/valueBytes + 8 {
		_, err := m.Put(t.Context(), &pb.PutRequest{Key: []byte("z"), Value: make([]byte, valueBytes)})
		check(err)
	}
	_, err = m.Compact(t.Context(), &pb.CompactionRequest{Revision: m.KV().Rev()})
	check(err)
	for len(m.KV().HashStorage().Hashes()) == 0 { // A compaction leaves one when it ends.
		time.Sleep(time.Millisecond)
	}
	check(m.shrink())
	if size := m.Backend().Size(); size > minFreeBytes {
		t.Errorf("one value of 1 MiB takes %d MiB", size>>20)
	}
}
