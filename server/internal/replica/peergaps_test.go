package replica

import (
	"bytes"
	"compress/gzip"
	"encoding/binary"
	"hash/crc32"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/millrace-broker/millrace/engine"
	"github.com/millrace-broker/millrace/segment/batch"
)

// recordAt makes a batch of "key=value", of "=value" without a key, or of the tombstone "key".
func recordAt(offset int64, record string) batch.Batch {
	var key, value []byte
	k, v, hasValue := strings.Cut(record, "=")
	if k != "" {
		key = []byte(k)
	}
	if hasValue {
		value = []byte(v)
	}
	var builder batch.Builder
	builder.Add(0, key, value)
	b := builder.Build()
	b.SetBaseOffset(offset)
	return b
}

func logOf(t *testing.T, records ...string) *engine.Log {
	t.Helper()
	logs, err := engine.Open(t.Context(), engine.Options{Dirs: []string{t.TempDir()}})
	must(t, err)
	t.Cleanup(func() { must(t, logs.Close()) })
	log, err := logs.Create(engine.Partition{Topic: "t"}, engine.TopicID{})
	must(t, err)
	for _, record := range records {
		_, err := log.Append(recordAt(0, record), engine.AppendOptions{})
		must(t, err)
	}
	return log
}

func TestAPeersGapIsALossUnlessCompactionExplainsIt(t *testing.T) {
	for name, c := range map[string]struct {
		ours []string
		kept []int64
		lost bool
	}{
		"replaced":            {[]string{"a=1", "b=1", "a=2"}, []int64{1, 2}, false},
		"deleted":             {[]string{"a=1", "b=1", "a", "c=1"}, []int64{1, 3}, false},
		"the last of its key": {[]string{"a=1", "b=1", "a=2", "c=1"}, []int64{0, 1, 3}, true},
		"no key":              {[]string{"=1", "=2"}, []int64{1}, true},
	} {
		t.Run(name, func(t *testing.T) {
			log := logOf(t, c.ours...)
			var gaps peerGaps
			next, refused := int64(0), false
			for _, offset := range c.kept {
				refused = refused || gaps.see(log, next, recordAt(offset, c.ours[offset])) != nil
				next = offset + 1
			}
			if _, lost := gaps.firstLost(); (lost || refused) != c.lost {
				t.Errorf("lost: %t, refused: %t", lost, refused)
			}
		})
	}
}

func TestALegacyWrapperIsNoGapInAPeersLog(t *testing.T) {
	encode := func(m kmsg.MessageV1) []byte {
		m.Magic = 1
		data := m.AppendTo(nil)
		binary.BigEndian.PutUint32(data[8:], uint32(len(data)-12))
		binary.BigEndian.PutUint32(data[12:], crc32.ChecksumIEEE(data[16:]))
		return data
	}
	var compressed bytes.Buffer
	w := gzip.NewWriter(&compressed)
	for offset := range int64(2) {
		_, err := w.Write(encode(kmsg.MessageV1{Offset: offset, Value: []byte("v")}))
		must(t, err)
	}
	must(t, w.Close())
	var gaps peerGaps
	must(t, gaps.see(logOf(t, "=v", "=v"), 0, encode(kmsg.MessageV1{Offset: 1, Attributes: 1, Value: compressed.Bytes()})))
}
