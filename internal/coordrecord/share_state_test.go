package coordrecord

import (
	"encoding/hex"
	"reflect"
	"testing"

	"github.com/millrace-broker/millrace/internal/kafka"
)

// These were written by Kafka 4.4.0.
const (
	kafkaShareKey      = "00000001670102030405060708f90a0b0c0d0e0fff00000007"
	kafkaShareSnapshot = "0000000000010000000200000003000000000000000a00000000000003e800000000000007d0" +
		"02000000000000000b000000000000000c0000020001000400000000"
	kafkaShareUpdate      = "00000000000100000003000000000000000a02000000000000000b000000000000000c0000020001000400000000"
	kafkaShareInitialized = "0000000000000000000200000000ffffffffffffffff00000000000003e800000000000003e80100"
)

func checkShareValue[V interface{ Encode() ([]byte, error) }](t *testing.T, text string, decode func([]byte) (V, error), want V) {
	t.Helper()
	data, _ := hex.DecodeString(text)
	if got, err := decode(data); err != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("decoded %+v, %v; want %+v", got, err, want)
	}
	if got, err := want.Encode(); err != nil || hex.EncodeToString(got) != text {
		t.Errorf("encoded %x, %v; want %s", got, err, text)
	}
}

func TestShareStateIsStoredAsKafkaStoresIt(t *testing.T) {
	ranges := []ShareRange{{First: 11, Last: 12, Deliveries: 2}}
	checkShareValue(t, kafkaShareSnapshot, DecodeShareSnapshot, ShareSnapshot{
		SnapshotEpoch: 1, StateEpoch: 2, LeaderEpoch: 3, Start: 10, Complete: new(int32(0)), CreatedMs: 1000, WrittenMs: 2000, Ranges: ranges,
	})
	checkShareValue(t, kafkaShareInitialized, DecodeShareSnapshot, ShareSnapshot{StateEpoch: 2, Start: -1, CreatedMs: 1000, WrittenMs: 1000})
	checkShareValue(t, kafkaShareUpdate, DecodeShareUpdate, ShareUpdate{
		SnapshotEpoch: 1, LeaderEpoch: 3, Start: 10, Complete: new(int32(0)), Ranges: ranges,
	})

	topic := kafka.TopicID{1, 2, 3, 4, 5, 6, 7, 8, 0xf9, 10, 11, 12, 13, 14, 15, 0xff}
	key := ShareStateKey{Group: "g", Partition: kafka.PartitionID{Topic: topic, Index: 7}}
	data, _ := key.Encode(ShareSnapshotKind)
	got, kind, err := DecodeShareStateKey(data)
	if hex.EncodeToString(data) != kafkaShareKey || got != key || kind != ShareSnapshotKind || err != nil {
		t.Errorf("the key is %x, which reads as %v of kind %d, %v", data, got, kind, err)
	}
	if want := "g:AQIDBAUGBwj5CgsMDQ4P_w:7"; key.String() != want {
		t.Errorf("its coordinator is that of %s, and in Kafka of %s", key, want)
	}
}

func FuzzShareState(f *testing.F) {
	for _, text := range []string{kafkaShareKey, kafkaShareSnapshot, kafkaShareUpdate} {
		data, _ := hex.DecodeString(text)
		f.Add(data)
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		_, _, _ = DecodeShareStateKey(data)
		if snapshot, err := DecodeShareSnapshot(data); err == nil {
			again, _ := snapshot.Encode()
			checkShareValue(t, hex.EncodeToString(again), DecodeShareSnapshot, snapshot)
		}
		if update, err := DecodeShareUpdate(data); err == nil {
			again, _ := update.Encode()
			checkShareValue(t, hex.EncodeToString(again), DecodeShareUpdate, update)
		}
	})
}
