package etcd

import (
	"cmp"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc32"
	"strconv"
	"strings"

	"go.etcd.io/etcd/api/v3/mvccpb"

	"github.com/millrace-broker/millrace/internal/store"
)

// The first byte of a key says what it is. The first two are neighbours, so that one watch covers them.
const (
	sessionPrefix  = "l" // and the lease, in hexadecimal
	nodePrefix     = "m" // and the parent's path, a NUL and the name
	sequencePrefix = "n" // and the path of the node whose children it numbers
	rosterKey      = "r"
)

// ErrDamaged reports a value that is not what was written. etcd's database has no checksums of its own.
var ErrDamaged = errors.New("the voter's copy of the metadata is damaged")

func sessionKey(id int64) []byte { return fmt.Appendf(nil, "%s%016x", sessionPrefix, id) }

func sequenceKey(path string) []byte { return []byte(sequencePrefix + path) }

func nodeKey(path string) []byte {
	if path == "/" {
		return []byte(nodePrefix)
	}
	parent, name := store.Split(path)
	return []byte(nodePrefix + parent + "\x00" + name)
}

// childKeys returns the range that holds a node's children.
func childKeys(path string) (from, to []byte) {
	return []byte(nodePrefix + path + "\x00"), []byte(nodePrefix + path + "\x01")
}

// splitKey returns the path of the node at a key, and that of its parent, which is empty for the root.
func splitKey(key []byte) (path, parent string) {
	parent, name, found := strings.Cut(string(key[len(nodePrefix):]), "\x00")
	if !found {
		return "/", ""
	}
	return store.Join(parent, name), parent
}

// node is a znode. A zxid of 0 stands for the revision that is about to be written.
type node struct {
	data []byte
	stat store.Stat
}

const (
	checksumBytes = 4
	// headerBytes are for the version, the czxid, the two times, and whether there is data.
	headerBytes = 4 + 3*8 + 1
)

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

func checksum(key, body []byte) uint32 {
	return crc32.Update(crc32.Checksum(key, castagnoli), castagnoli, body)
}

// seal appends the checksum of a key and its value.
func seal(key, body []byte) []byte { return binary.BigEndian.AppendUint32(body, checksum(key, body)) }

func unseal(kv *mvccpb.KeyValue) (body []byte, err error) {
	end := len(kv.Value) - checksumBytes
	if end < 0 || binary.BigEndian.Uint32(kv.Value[end:]) != checksum(kv.Key, kv.Value[:end]) {
		return nil, fmt.Errorf("%w at %.200q", ErrDamaged, kv.Key)
	}
	return kv.Value[:end:end], nil
}

func unsealJSON[T Holder | Roster](kv *mvccpb.KeyValue, into *T) error {
	body, err := unseal(kv)
	if err != nil {
		return err
	}
	return json.Unmarshal(body, into)
}

func (n node) encode(key []byte) []byte {
	body := make([]byte, 0, headerBytes+len(n.data)+checksumBytes)
	body = binary.BigEndian.AppendUint32(body, uint32(n.stat.Version))
	for _, field := range []int64{n.stat.Czxid, n.stat.CtimeMs, n.stat.MtimeMs} {
		body = binary.BigEndian.AppendUint64(body, uint64(field))
	}
	var hasData byte
	if n.data != nil {
		hasData = 1
	}
	return seal(key, append(append(body, hasData), n.data...))
}

func decodeNode(kv *mvccpb.KeyValue) (node, error) {
	body, err := unseal(kv)
	if err != nil || len(body) < headerBytes {
		return node{}, cmp.Or(err, ErrDamaged)
	}
	long := func(at int) int64 { return int64(binary.BigEndian.Uint64(body[at:])) }
	n := node{stat: store.Stat{
		Version: int32(binary.BigEndian.Uint32(body)), Czxid: cmp.Or(long(4), kv.ModRevision), Mzxid: kv.ModRevision,
		CtimeMs: long(12), MtimeMs: long(20), EphemeralOwner: kv.Lease,
	}}
	if body[headerBytes-1] != 0 {
		n.data = body[headerBytes:]
	}
	return n, nil
}

func encodeSequence(key []byte, next int64) []byte {
	return seal(key, strconv.AppendInt(nil, next, 10))
}

func decodeSequence(kv *mvccpb.KeyValue) (int64, error) {
	body, err := unseal(kv)
	if err != nil {
		return 0, err
	}
	return strconv.ParseInt(string(body), 10, 64)
}
