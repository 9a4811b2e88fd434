package etcd

import pb "go.etcd.io/etcd/api/v3/etcdserverpb"

// This file spells etcd's requests.

func ranging(r *pb.RangeRequest) *pb.RequestOp {
	return &pb.RequestOp{Request: &pb.RequestOp_RequestRange{RequestRange: r}}
}

func get(key []byte) *pb.RequestOp { return ranging(&pb.RangeRequest{Key: key}) }

func countChildren(path string) *pb.RequestOp {
	from, to := childKeys(path)
	return ranging(&pb.RangeRequest{Key: from, RangeEnd: to, CountOnly: true})
}

func put(key, value []byte, lease int64) *pb.RequestOp {
	return &pb.RequestOp{Request: &pb.RequestOp_RequestPut{RequestPut: &pb.PutRequest{Key: key, Value: value, Lease: lease}}}
}

func remove(key []byte) *pb.RequestOp {
	return &pb.RequestOp{Request: &pb.RequestOp_RequestDeleteRange{RequestDeleteRange: &pb.DeleteRangeRequest{Key: key}}}
}

// writtenAt holds if a key was last written at a revision, or is missing and that is 0.
func writtenAt(key []byte, revision int64) *pb.Compare {
	return &pb.Compare{Key: key, Target: pb.Compare_MOD, TargetUnion: &pb.Compare_ModRevision{ModRevision: revision}}
}

func noChildAfter(path string, revision int64) *pb.Compare {
	from, to := childKeys(path)
	c := writtenAt(from, revision+1)
	c.RangeEnd, c.Result = to, pb.Compare_LESS
	return c
}
