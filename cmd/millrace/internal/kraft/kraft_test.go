package kraft

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kbin"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/millrace-broker/millrace/internal/kafka"
	"github.com/millrace-broker/millrace/internal/security"
	"github.com/millrace-broker/millrace/segment/batch"
)

// A lone node of Kafka 4.4.0 wrote these, up to a clean stop. The password of its one user is "secret".
const (
	written      = "testdata/kafka-4.4"
	logName      = "00000000000000000000.log"
	snapshotName = "00000000000000000024-0000000001.checkpoint"
	formatName   = "00000000000000000000-0000000000.checkpoint"
)

func check(tb testing.TB, err error) {
	tb.Helper()
	if err != nil {
		tb.Fatal(err)
	}
}

func kafkas(tb testing.TB, name string) []byte {
	tb.Helper()
	data, err := os.ReadFile(filepath.Join(written, name))
	check(tb, err)
	return data
}

type files map[string][]byte

func (f files) read(t *testing.T) (*Image, error) {
	t.Helper()
	dir := t.TempDir()
	for name, data := range f {
		check(t, os.WriteFile(filepath.Join(dir, name), data, 0o600))
	}
	return Read(dir)
}

func TestWhatKafkaWrote(t *testing.T) {
	im, err := Read(written)
	check(t, err)
	var topic *Topic
	for _, topic = range im.Topics {
	}
	for _, c := range []struct{ got, want any }{
		{[]int64{int64(im.Epoch), im.End, int64(im.Voters), im.NextProducerID}, []int64{1, 33, 1, 1000}},
		{[]int{len(im.Topics), len(topic.Partitions), len(im.ACLs), len(im.Credentials)}, []int{1, 2, 2, 2}},
		{im.Features["metadata.version"], int16(33)},
		{*topic.Partitions[1], Partition{
			Replicas: []int32{1}, Adding: []int32{}, Removing: []int32{}, LeaderEpoch: 1, ISR: []int32{}, Eligible: []int32{1}, LastKnown: []int32{1},
		}},
		{im.Settings[Resource{kmsg.ConfigResourceTypeTopic, topic.Name}]["cleanup.policy"], "compact"},
		{im.Quotas, map[Quota]float64{{User: Name{Present: true, Text: "alice"}, Key: "producer_byte_rate"}: 5e6}},
		{len(im.Credentials[Login{"alice", security.SHA512}].StoredKey), 64},
	} {
		if !reflect.DeepEqual(c.got, c.want) {
			t.Errorf("got %+v, want %+v", c.got, c.want)
		}
	}
}

// cut splits the log before the batch at an offset.
func cut(t *testing.T, log []byte, offset int64) (head, tail []byte) {
	t.Helper()
	for tail = log; ; {
		b, rest, err := batch.Next(tail)
		check(t, err)
		if b.BaseOffset() == offset {
			return log[:len(log)-len(tail)], tail
		}
		tail = rest
	}
}

func flipped(data []byte, position int) []byte {
	data = bytes.Clone(data)
	data[position] ^= 1
	return data
}

func TestFilesThatCrashesAndCleaningLeave(t *testing.T) {
	want, err := Read(written)
	check(t, err)
	log, snapshot := kafkas(t, logName), kafkas(t, snapshotName)
	head, tail := cut(t, log, 24)
	const tailName = "00000000000000000024.log"
	for name, c := range map[string]struct {
		files
		fault string
	}{
		"no snapshot":                     {files{logName: log}, ""},
		"two segments":                    {files{logName: head, tailName: tail}, ""},
		"the head cleaned":                {files{snapshotName: snapshot, tailName: tail}, ""},
		"damage that the snapshot covers": {files{logName: flipped(head, 100), snapshotName: snapshot, tailName: tail}, ""},
		"a damaged snapshot, and the log": {files{logName: log, snapshotName: flipped(snapshot, 200)}, ""},
		"an unfinished snapshot":          {files{logName: log, "00000000000000000033-0000000001.checkpoint.part": snapshot}, ""},
		"a torn tail":                     {files{logName: slices.Concat(log, head[:70])}, ""},
		"a tail of zeros":                 {files{logName: slices.Concat(log, make([]byte, 4096))}, ""},

		"nothing":                        {files{}, "no metadata"},
		"only formatted":                 {files{formatName: kafkas(t, formatName), logName: nil}, "no metadata"},
		"the head lost":                  {files{tailName: tail}, "records are missing"},
		"a batch twice":                  {files{logName: slices.Concat(log, tail)}, "offset 24 of epoch 1 follows offset 32"},
		"damage in the middle":           {files{logName: flipped(log, len(head)+70)}, logName},
		"a segment torn before the next": {files{logName: head[:len(head)-1], tailName: tail}, "records are missing"},
		"a short snapshot alone":         {files{snapshotName: snapshot[:len(snapshot)-1]}, "cut short"},
		"a snapshot without a footer":    {files{snapshotName: head, tailName: tail}, "cut short"},
	} {
		got, err := c.read(t)
		if c.fault != "" {
			if err == nil || !strings.Contains(err.Error(), c.fault) {
				t.Errorf("%s: got %v, want %q", name, err, c.fault)
			}
			continue
		}
		if err != nil {
			t.Errorf("%s: %v", name, err)
			continue
		}
		if torn := got.TornBytes > 0; torn != strings.Contains(name, "tail") {
			t.Errorf("%s: %d bytes are torn", name, got.TornBytes)
		}
		if got.TornBytes = 0; !reflect.DeepEqual(got, want) {
			t.Errorf("%s: got %+v, want %+v", name, got, want)
		}
	}
}

func TestALogThatAFetchedSnapshotHasReplacedIsPassedOver(t *testing.T) {
	im, err := files{logName: kafkas(t, logName), "00000000000000000024-0000000002.checkpoint": kafkas(t, snapshotName)}.read(t)
	check(t, err)
	if im.End != 24 || im.Epoch != 2 {
		t.Errorf("it ends at offset %d in epoch %d", im.End, im.Epoch)
	}
}

// tagged are a struct's tagged fields, as pairs of a number and a value.
type tagged []any

func encode(data []byte, values ...any) []byte {
	for _, value := range values {
		switch v := value.(type) {
		case nil:
			data = append(data, 0)
		case int:
			data = kbin.AppendUvarint(data, uint32(v))
		case int8:
			data = kbin.AppendInt8(data, v)
		case int32:
			data = kbin.AppendInt32(data, v)
		case string:
			data = kbin.AppendCompactString(data, v)
		case kafka.TopicID:
			data = append(data, v[:]...)
		case []int32:
			data = kbin.AppendCompactArrayLen(data, len(v))
			for _, id := range v {
				data = kbin.AppendInt32(data, id)
			}
		case tagged:
			data = encode(data, len(v)/2)
			for pair := range slices.Chunk(v, 2) {
				field := encode(nil, pair[1])
				data = append(encode(data, pair[0], len(field)), field...)
			}
		default:
			panic(fmt.Sprintf("no encoding for %T", v))
		}
	}
	return data
}

func value(id, version int, fields ...any) []byte {
	return encode(encode(nil, 1, id, version), fields...)
}

var (
	topicID      = kafka.TopicID{7}
	newTopic     = value(2, 0, "t", topicID, tagged{})
	newPartition = value(3, 0, int32(0), topicID, []int32{1, 2}, []int32{1, 2}, []int32{}, []int32{}, int32(1), int32(5), int32(9), tagged{})
)

func change(tags ...any) []byte { return value(5, 2, int32(0), topicID, tagged(tags)) }

func setting(text any) []byte { return value(4, 0, int8(2), "t", "k", text, tagged{}) }

func replayed(values ...[]byte) (*Image, error) {
	r := replay{Image: newImage()}
	for _, v := range values {
		if err := r.add(v); err != nil {
			return nil, err
		}
	}
	return r.Image, nil
}

func TestEachNamedLeaderRaisesTheEpoch(t *testing.T) {
	im, err := replayed(newTopic, newPartition,
		change(0, []int32{1}, 6, []int32{2}), change(1, int32(-2)), change(1, int32(1)), change(1, int32(-1)),
		change(0, nil, 2, []int32{3, 1, 2}, 3, []int32{2}, 4, []int32{3}, 99, "from a later release"), value(28, 0, "other", tagged{}))
	check(t, err)
	want := Partition{Replicas: []int32{3, 1, 2}, Adding: []int32{3}, Removing: []int32{2}, LeaderEpoch: 7, ISR: []int32{1}, Eligible: []int32{2}}
	if got := *im.Topics[topicID].Partitions[0]; !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v", got)
	}
	for _, topic := range []string{"t", ""} {
		im, err = replayed(newTopic, newPartition, change(6, []int32{2}), value(28, 0, topic, tagged{}))
		if err != nil || im.Topics[topicID].Partitions[0].Eligible != nil {
			t.Errorf("clearing %q left eligible replicas (%v)", topic, err)
		}
	}
}

func TestWhichSettingsLast(t *testing.T) {
	begin, end, abort := value(beginRecord, 0, tagged{}), value(endRecord, 0, tagged{}), value(abortRecord, 0, tagged{})
	for name, c := range map[string]struct {
		values [][]byte
		want   string
	}{
		"a transaction that ended":    {[][]byte{begin, setting("new"), end}, "new"},
		"one that was aborted":        {[][]byte{begin, setting("new"), abort, begin, end}, "old"},
		"one that was left open":      {[][]byte{begin, setting("new")}, "old"},
		"a null":                      {[][]byte{setting(nil)}, ""},
		"a topic that was made again": {[][]byte{value(9, 0, topicID, tagged{}), newTopic}, ""},
	} {
		im, err := replayed(append([][]byte{newTopic, setting("old")}, c.values...)...)
		check(t, err)
		if got := im.Settings[Resource{kmsg.ConfigResourceTypeTopic, "t"}]["k"]; got != c.want {
			t.Errorf("after %s the value is %q", name, got)
		}
	}
}

func TestRecordsThatAreRefused(t *testing.T) {
	for fault, v := range map[string][]byte{
		"type 30 at version 0":                value(30, 0, tagged{}),
		"type 3 at version 3":                 value(3, 3),
		"in frame 0":                          encode(nil, 0, 2, 0),
		"mechanism 3":                         value(11, 0, "u", int8(3), "salt", "key", "key", int32(4096), tagged{}),
		"out of turn":                         value(endRecord, 0, tagged{}),
		"no topic with the id":                value(9, 0, kafka.TopicID{8}, tagged{}),
		"has no partition 4":                  value(5, 0, int32(4), topicID, tagged{}),
		"TopicRecord: it is malformed":        append(bytes.Clone(newTopic), 0),
		"PartitionRecord: it is malformed":    value(3, 0, int32(0), topicID, 1<<31),
		"PartitionChangeRecord: it is malfor": change(0, 100),
	} {
		if _, err := replayed(newTopic, newPartition, v); err == nil || !strings.Contains(err.Error(), fault) {
			t.Errorf("got %v, want %q", err, fault)
		}
	}
	if _, err := replayed(value(30, 0)); !errors.Is(err, ErrTooNew) {
		t.Errorf("an unknown type gave %v", err)
	}
}

// FuzzRecord gets past the checksums. A record that is accepted must be refused once it is cut short.
func FuzzRecord(f *testing.F) {
	_, err := eachBatch(filepath.Join(written, logName), func(b batch.Batch) error {
		for record, err := range b.Records(b.Size()) {
			check(f, err)
			f.Add(bytes.Clone(record.Value))
		}
		return nil
	})
	check(f, err)
	f.Add(newPartition)
	f.Add(change(0, []int32{1}, 1, int32(1)))
	f.Fuzz(func(t *testing.T, v []byte) {
		new(replay{Image: newImage()}).addControl([]byte{0, 0, 0, leaderChange}, v)
		if _, err := replayed(newTopic, newPartition, v); err != nil {
			return
		}
		id, _, _ := openRecord(v)
		if _, err := replayed(newTopic, newPartition, v[:len(v)-1]); err == nil && recordTypes[id].apply != nil {
			t.Errorf("the last byte of %x counts for nothing", v)
		}
	})
}

func FuzzRead(f *testing.F) {
	f.Add(kafkas(f, logName), kafkas(f, snapshotName))
	f.Fuzz(func(t *testing.T, log, snapshot []byte) {
		if im, err := (files{logName: log, snapshotName: snapshot}).read(t); err == nil && (im.End < 24 || im.TornBytes > int64(len(log))) {
			t.Errorf("it ends at %d, before %d torn bytes", im.End, im.TornBytes)
		}
	})
}
