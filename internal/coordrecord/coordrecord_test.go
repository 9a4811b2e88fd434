package coordrecord

import (
	"bytes"
	"encoding/hex"
	"encoding/json"
	"errors"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/millrace-broker/millrace/internal/kafka"
)

type record interface{ Encode() ([]byte, error) }

type decoder func([]byte) (record, error)

func as[T record](decode func([]byte) (T, error)) decoder {
	return func(data []byte) (record, error) { return decode(data) }
}

var decoders = map[string]decoder{
	"key": as(DecodeKey), "offset": as(DecodeOffset), "group": as(DecodeGroup), "txn key": as(DecodeTxnKey), "txn": as(DecodeTxn),
}

const (
	long5  = "0000000000000005 "
	long9  = "0000000000000009 "
	long10 = "000000000000000a "
)

var (
	member = Member{ID: "m", ClientID: "c", ClientHost: "h", RebalanceTimeoutMs: 7, SessionTimeoutMs: 6, Subscription: []byte{1}, Assignment: []byte{2}}
	static = func() Member { m := member; m.InstanceID = new("i"); return m }()
	oldest = func() Member { m := member; m.RebalanceTimeoutMs = 6; return m }()
)

func offset(leaderEpoch int32, expireTimeMs int64, id kafka.TopicID) Offset {
	return Offset{Offset: 5, LeaderEpoch: leaderEpoch, Metadata: "m", CommitTimeMs: 9, ExpireTimeMs: expireTimeMs, TopicID: id}
}

func stable(stateTimeMs int64, m Member) Group {
	return Group{ProtocolType: "t", Generation: 3, Protocol: new("p"), Leader: new("m"), StateTimeMs: stateTimeMs, Members: []Member{m}}
}

func txn(state TxnState, topics ...TxnTopic) Txn {
	return Txn{ProducerID: 5, ProducerEpoch: 1, TimeoutMs: 2, State: state, Topics: topics, UpdateTimeMs: 9, StartTimeMs: 10}
}

// The bytes are spelled out from Kafka's schemas.
var vectors = []struct {
	name, decoder, hex string
	want               record
	written            bool // this is the version that Encode writes
}{
	{"offset key v0", "key", "0000 000167 000174 00000002", OffsetKey{"g", kafka.Partition{Topic: "t", Index: 2}}, false},
	{"offset key v1", "key", "0001 000167 000174 00000002", OffsetKey{"g", kafka.Partition{Topic: "t", Index: 2}}, true},
	{"group key", "key", "0002 000167", GroupKey{"g"}, true},
	{"offset v0", "offset", "0000" + long5 + "00016d" + long9, offset(-1, 0, kafka.TopicID{}), false},
	{"offset v1", "offset", "0001" + long5 + "00016d" + long9 + long10, offset(-1, 10, kafka.TopicID{}), true},
	{"offset v1 without expiry", "offset", "0001" + long5 + "00016d" + long9 + "ffffffffffffffff", offset(-1, 0, kafka.TopicID{}), false},
	{"offset v2", "offset", "0002" + long5 + "00016d" + long9, offset(-1, 0, kafka.TopicID{}), false},
	{"offset v3", "offset", "0003" + long5 + "00000004 00016d" + long9, offset(4, 0, kafka.TopicID{}), true},
	{"offset v4 with an unknown tag", "offset", "0004" + long5 + "00000004 026d" + long9 + "01 09 01 ff", offset(4, 0, kafka.TopicID{}), false},
	{"offset v4 with a topic id", "offset", "0004" + long5 + "00000004 026d" + long9 + "01 00 10" + long5 + long9, offset(4, 0, kafka.TopicID{7: 5, 15: 9}), true},
	{"group v0", "group", "0000 000174 00000003 000170 00016d 00000001 00016d 000163 000168 00000006 0000000101 0000000102", stable(-1, oldest), false},
	{"group v1", "group", "0001 000174 00000003 000170 00016d 00000001 00016d 000163 000168 00000007 00000006 0000000101 0000000102", stable(-1, member), false},
	{"group v2", "group", "0002 000174 00000003 000170 00016d" + long9 + "00000001 00016d 000163 000168 00000007 00000006 0000000101 0000000102", stable(9, member), false},
	{"group v3", "group", "0003 000174 00000003 000170 00016d" + long9 + "00000001 00016d 000169 000163 000168 00000007 00000006 0000000101 0000000102", stable(9, static), true},
	{"group v4", "group", "0004 0274 00000003 0270 026d" + long9 + "02 026d 00 0263 0268 00000007 00000006 0201 0202 00 00", stable(9, member), false},
	{"empty group", "group", "0003 0000 00000003 ffff ffff" + long9 + "00000000", Group{Generation: 3, StateTimeMs: 9}, true},
	{"txn key", "txn key", "0000 000178", TxnKey{"x"}, true},
	{"empty txn has a null list", "txn", "0000" + long5 + "0001 00000002 00 ffffffff" + long9 + long10, txn(Empty), true},
	{"complete txn has an empty list", "txn", "0000" + long5 + "0001 00000002 04 00000000" + long9 + long10, txn(CompleteCommit), true},
	{"ongoing txn", "txn", "0000" + long5 + "0001 00000002 01 00000001 000174 00000001 00000003" + long9 + long10, txn(Ongoing, TxnTopic{"t", []int32{3}}), true},
	{"txn v1", "txn", "0001" + long5 + "0001 00000002 01 02 0274 02 00000003 00" + long9 + long10 + "00", txn(Ongoing, TxnTopic{"t", []int32{3}}), false},
}

func unhex(tb testing.TB, text string) []byte {
	tb.Helper()
	data, err := hex.DecodeString(strings.ReplaceAll(text, " ", ""))
	if err != nil {
		tb.Fatal(err)
	}
	return data
}

func TestVectors(t *testing.T) {
	for _, v := range vectors {
		t.Run(v.name, func(t *testing.T) {
			data, decode := unhex(t, v.hex), decoders[v.decoder]
			if encoded, err := v.want.Encode(); err != nil || bytes.Equal(encoded, data) != v.written {
				t.Errorf("encoded as %x, %v", encoded, err)
			}
			for n := range data {
				if _, err := decode(data[:n]); !errors.Is(err, ErrMalformed) {
					t.Errorf("cut to %d bytes: %v", n, err)
				}
			}
			got, err := decode(data)
			clear(data) // nothing decoded may point into it
			if diff := cmp.Diff(v.want, got); err != nil || diff != "" {
				t.Errorf("%v\n%s", err, diff)
			}
		})
	}
}

func TestAnOffsetShowsItsTopicIDOnlyIfItHasOne(t *testing.T) {
	const common = `{"offset":5,"leaderEpoch":4,"metadata":"m","commitTimeMs":9`
	for id, want := range map[kafka.TopicID]string{{}: common + "}", {15: 1}: common + `,"topicId":"AAAAAAAAAAAAAAAAAAAAAQ"}`} {
		if got, err := json.Marshal(offset(4, 0, id)); err != nil || string(got) != want {
			t.Errorf("got %s, %v; want %s", got, err, want)
		}
	}
}

func TestUnknownVersions(t *testing.T) {
	for name, first := range map[string]byte{"key": 9, "offset": 5, "group": 5, "txn key": 1, "txn": 2} {
		for _, data := range [][]byte{{0, first}, {0xff, 0xff}} {
			if _, err := decoders[name](data); !errors.Is(err, ErrUnknownVersion) || errors.Is(err, ErrMalformed) {
				t.Errorf("%s %x: %v", name, data, err)
			}
		}
	}
}

func TestUnknownState(t *testing.T) {
	data, _ := txn(8).Encode()
	if _, err := DecodeTxn(data); !errors.Is(err, ErrMalformed) {
		t.Error(err)
	}
}

func TestTooLong(t *testing.T) {
	long := strings.Repeat("x", 1<<15)
	for _, r := range []record{OffsetKey{Group: long}, GroupKey{long}, Offset{Metadata: long}, stable(0, Member{ID: long}), TxnKey{long}} {
		if _, err := r.Encode(); !errors.Is(err, ErrTooLong) {
			t.Errorf("%T: %v", r, err)
		}
	}
}

func TestPartitionFor(t *testing.T) {
	for id, want := range map[string]int32{
		"":                   0,
		"hello":              99162322 % 50,
		"Hello World":        862545276 % 50, // its hash is negative
		"polygenelubricants": 0,              // its hash is the smallest int32
		"é":                  0xe9 % 50,
		"😀":                  (31*0xd83d + 0xde00) % 50,
	} {
		if got := PartitionFor(id, 50); got != want {
			t.Errorf("%q is in partition %d, want %d", id, got, want)
		}
	}
}

// FuzzDecode checks that whatever decodes survives being written again.
func FuzzDecode(f *testing.F) {
	for _, v := range vectors {
		f.Add(unhex(f, v.hex))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		for name, decode := range decoders {
			first, err := decode(data)
			if err != nil {
				continue
			}
			encoded, err := first.Encode()
			if errors.Is(err, ErrTooLong) { // flexible versions hold longer strings
				continue
			}
			second, err := decode(encoded)
			if diff := cmp.Diff(first, second, cmpopts.EquateEmpty()); err != nil || diff != "" {
				t.Fatalf("%s: %v\n%s", name, err, diff)
			}
		}
	})
}
