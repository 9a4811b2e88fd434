package etcd

import (
	"cmp"
	"context"
	"slices"
	"strconv"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"

	"github.com/millrace-broker/millrace/internal/store"
)

const sequenceDigits = 10

// Load fills an empty server that has no clients with a tree. Nodes keep their versions and times, and the order of their last changes.
func Load(ctx context.Context, server Server, entries []store.Entry) error {
	slices.SortStableFunc(entries, func(a, b store.Entry) int { return cmp.Compare(a.Stat.Mzxid, b.Stat.Mzxid) })
	var puts []*pb.RequestOp
	sequences := map[string]int64{}
	for _, entry := range entries {
		key, stat := nodeKey(entry.Path), entry.Stat
		stat.Czxid = 0
		puts = append(puts, put(key, node{entry.Data, stat}.encode(key), 0))
		parent, name := store.Split(entry.Path)
		if number, err := strconv.ParseUint(name[max(len(name)-sequenceDigits, 0):], 10, 63); err == nil && len(name) >= sequenceDigits {
			sequences[parent] = max(sequences[parent], int64(number)+1)
		}
	}
	for parent, next := range sequences {
		key := sequenceKey(parent)
		puts = append(puts, put(key, encodeSequence(key, next), 0))
	}
	for len(puts) > 0 {
		count := 0
		for size := 0; count < len(puts) && size < commitBytes; count++ {
			size += len(puts[count].GetRequestPut().Key) + len(puts[count].GetRequestPut().Value)
		}
		if _, err := server.Txn(ctx, &pb.TxnRequest{Success: puts[:count]}); err != nil {
			return err
		}
		puts = puts[count:]
	}
	return nil
}
