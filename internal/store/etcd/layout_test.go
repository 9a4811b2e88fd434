package etcd

import (
	"bytes"
	"errors"
	"reflect"
	"testing"

	"go.etcd.io/etcd/api/v3/mvccpb"

	"github.com/millrace-broker/millrace/internal/store"
)

// The package's other tests need voters, and are in test/quorum.

func TestTheLayoutOfVersionOne(t *testing.T) {
	key := nodeKey("/brokers/ids")
	n := node{[]byte("data"), store.Stat{Version: 1, Czxid: 2, CtimeMs: 3, MtimeMs: 4}}
	const long = "\x00\x00\x00\x00\x00\x00\x00"
	const want = "\x00\x00\x00\x01" + long + "\x02" + long + "\x03" + long + "\x04" + "\x01data" + "\x9d\xb1h\xb8"
	if value := n.encode(key); string(key) != "m/brokers\x00ids" || string(value) != want {
		t.Errorf("%q holds %q, want %q", key, value, want)
	}
	n.stat.Mzxid, n.stat.EphemeralOwner = 5, 6
	if got, err := decodeNode(&mvccpb.KeyValue{Key: key, Value: []byte(want), ModRevision: 5, Lease: 6}); err != nil || !reflect.DeepEqual(got, n) {
		t.Errorf("got %+v, %v", got, err)
	}
}

func TestEveryFlippedBitOfAKeyOrValueIsFound(t *testing.T) {
	key := nodeKey("/a")
	whole := append(bytes.Clone(key), node{data: []byte("data")}.encode(key)...)
	for bit := range 8 * len(whole) {
		spoilt := bytes.Clone(whole)
		spoilt[bit/8] ^= 1 << (bit % 8)
		if _, err := decodeNode(&mvccpb.KeyValue{Key: spoilt[:len(key)], Value: spoilt[len(key):]}); !errors.Is(err, ErrDamaged) {
			t.Errorf("bit %d: %v", bit, err)
		}
	}
}

// FuzzValues gives each body a sound checksum, to get past it.
func FuzzValues(f *testing.F) {
	f.Add([]byte(`{"voters":[1],"life":"a"}`))
	f.Add([]byte("12"))
	f.Add(make([]byte, headerBytes))
	f.Fuzz(func(t *testing.T, body []byte) {
		key := nodeKey("/a")
		kv := &mvccpb.KeyValue{Key: key, Value: seal(key, bytes.Clone(body))}
		_, _ = decodeSequence(kv)
		_, _ = unsealJSON(kv, new(Roster)), unsealJSON(kv, new(Holder))
		n, err := decodeNode(kv)
		if err != nil {
			return
		}
		if again, err := decodeNode(&mvccpb.KeyValue{Key: key, Value: n.encode(key)}); err != nil || !reflect.DeepEqual(again, n) {
			t.Errorf("%+v comes back as %+v, %v", n, again, err)
		}
	})
}
