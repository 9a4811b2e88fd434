package producers

import (
	"bytes"
	"encoding/hex"
	"hash/crc32"
	"testing"
)

var sample = []SnapshotEntry{{
	ProducerID: 1, Epoch: 2, LastSequence: 3, LastOffset: 4, OffsetDelta: 5, TimestampMs: 6, CoordinatorEpoch: 7, TxnFirstOffset: -1,
}}

func TestSnapshotsAreInKafkasFormat(t *testing.T) {
	if got := hex.EncodeToString(EncodeSnapshot(nil)); got != "0001"+"48674bc7"+"00000000" {
		t.Errorf("no producers: %s", got)
	}
	want := "00000001" + "0000000000000001" + "0002" + "00000003" + "0000000000000004" + "00000005" + "0000000000000006" + "00000007" + "ffffffffffffffff"
	if got := hex.EncodeToString(EncodeSnapshot(sample)[6:]); got != want {
		t.Errorf("one producer: %s", got)
	}
}

func FuzzDecodeSnapshot(f *testing.F) {
	f.Add(EncodeSnapshot(sample))
	f.Fuzz(func(t *testing.T, data []byte) {
		if data = bytes.Clone(data); len(data) >= snapshotHeaderSize {
			be.PutUint32(data[2:], crc32.Checksum(data[6:], castagnoli)) // Or nothing would get past it.
		}
		entries, err := DecodeSnapshot(data)
		if err != nil {
			return
		}
		state := Restore(entries)
		if !bytes.Equal(EncodeSnapshot(entries), data) || len(state.Snapshot()) > len(entries) {
			t.Fatalf("%+v did not come back the same", entries)
		}
	})
}
