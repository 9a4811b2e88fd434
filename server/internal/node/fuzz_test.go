package node

import (
	"encoding/binary"
	"io"
	"math"
	"math/rand/v2"
	"reflect"
	"slices"
	"testing"
	"time"

	"github.com/millrace-broker/millrace/internal/kafka"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/millrace-broker/millrace/segment/batch"
)

// unfuzzed requests can name an address for the broker to dial, to look up or to listen on.
var unfuzzed = []kmsg.Key{kmsg.LeaderAndISR, kmsg.UpdateMetadata, kmsg.AlterConfigs, kmsg.IncrementalAlterConfigs, kmsg.AlterClientQuotas}

// filler gives each field of a request a value that is likely to mean something to the broker.
type filler struct {
	*rand.Rand
	topicID kafka.TopicID
}

func pick[T any](f filler, choices ...T) T { return choices[f.IntN(len(choices))] }

func (f filler) fill(v reflect.Value) {
	switch v.Interface().(type) {
	case kmsg.Tags:
		return
	case [16]byte:
		v.Set(reflect.ValueOf(pick(f, f.topicID, f.topicID, kafka.TopicID{}, kafka.TopicID{1})))
		return
	case []byte:
		transactional := batchOf(batch.Builder{Codec: batch.Snappy, Producer: &batch.Producer{}, Transactional: true}, "a")
		v.SetBytes(pick[[]byte](f, nil, []byte{0}, plainBatch("a"), plainBatch("a")[:30], legacyMessage(0, "a"), transactional))
		return
	}
	switch v.Kind() {
	case reflect.Struct:
		for _, field := range v.Fields() {
			f.fill(field)
		}
	case reflect.Slice:
		for range pick(f, 0, 1, 1, 1, 2, 3) {
			v.Set(reflect.Append(v, reflect.Zero(v.Type().Elem())))
			f.fill(v.Index(v.Len() - 1))
		}
	case reflect.Pointer:
		if f.IntN(3) > 0 {
			v.Set(reflect.New(v.Type().Elem()))
			f.fill(v.Elem())
		}
	case reflect.String:
		v.SetString(pick(f, "orders", "orders", "orders", "", "other", "../..", "\xff\x00", "__consumer_offsets"))
	case reflect.Bool:
		v.SetBool(f.IntN(2) == 0)
	case reflect.Int8, reflect.Int16, reflect.Int32, reflect.Int64:
		unused := 64 - v.Type().Bits()
		v.SetInt(pick(f, 0, 0, 0, -1, -1, 1, 1, 2, -2, int64(math.MaxInt64)>>unused, int64(math.MinInt64)>>unused))
	default:
	}
}

// FuzzRequests holds that no frame brings a broker down, and that every reply decodes.
func FuzzRequests(f *testing.F) {
	b := startBroker(f, "millrace.max.partitions=30", "delete.topic.enable=false")
	b.createTopic("orders", 2)
	bystander := b.connect()
	mustProduce(f, bystander, "orders", 0, "a", "b")
	seeds := filler{rand.New(rand.NewPCG(1, 1)), b.cluster.Topic("orders").ID}
	for _, api := range ask[*kmsg.ApiVersionsResponse](f, bystander, 0, kmsg.NewPtrApiVersionsRequest()).ApiKeys {
		for n := range 2 * (api.MaxVersion + 1) {
			req := kmsg.RequestForKey(api.ApiKey)
			seeds.fill(reflect.ValueOf(req).Elem())
			req.SetVersion(n / 2)
			f.Add(framed(req)[4:])
		}
	}
	f.Fuzz(func(t *testing.T, frame []byte) {
		if len(frame) < 8 || slices.Contains(unfuzzed, kmsg.Key(binary.BigEndian.Uint16(frame))) {
			return
		}
		conn := b.dial(t)
		conn.send(append(binary.BigEndian.AppendUint32(nil, uint32(len(frame))), frame...))
		// A request may rightly wait for long, get no reply, or end its connection.
		must(t, conn.SetReadDeadline(time.Now().Add(50*time.Millisecond)))
		var size [4]byte
		if _, err := io.ReadFull(conn, size[:]); err == nil {
			must(t, conn.SetReadDeadline(time.Now().Add(testPatience)))
			reply := make([]byte, binary.BigEndian.Uint32(size[:]))
			_, err := io.ReadFull(conn, reply)
			must(t, err)
			checkReply(t, frame, reply)
		}
		wantCode(t, ask[*kmsg.ApiVersionsResponse](t, bystander, 0, kmsg.NewPtrApiVersionsRequest()).ErrorCode, nil)
	})
}

func checkReply(t *testing.T, frame, reply []byte) {
	t.Helper()
	wantEqual(t, "correlation id", reply[:4], frame[4:8])
	key := kmsg.Key(binary.BigEndian.Uint16(frame))
	if key == kmsg.ApiVersions { // whose reply may be in another version
		return
	}
	resp, body := key.Response(), reply[4:]
	if resp.SetVersion(int16(binary.BigEndian.Uint16(frame[2:]))); resp.IsFlexible() {
		body = body[1:]
	}
	if err := resp.ReadFrom(body); err != nil {
		t.Errorf("%s v%d: the reply does not decode: %v", key.Name(), resp.GetVersion(), err)
	}
}
