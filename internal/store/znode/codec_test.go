package znode

import (
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/millrace-broker/millrace/internal/kafka"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
)

var exampleID = kafka.TopicID{0: 0x41, 15: 0xff}

func TestEncodersWriteKafkasContents(t *testing.T) {
	at := time.UnixMilli(1700000000000)
	for _, test := range []struct {
		got  []byte
		want string
	}{
		{
			Broker{Endpoints: []Endpoint{{"SECURE", "::1", 9093, "SSL"}, {"IN", "h", 9092, "PLAINTEXT"}}, Rack: "r"}.Encode(at),
			`{"version":5,"host":"h","port":9092,"endpoints":["SECURE://[::1]:9093","IN://h:9092"],"listener_security_protocol_map":{"IN":"PLAINTEXT","SECURE":"SSL"},"jmx_port":-1,"timestamp":"1700000000000","rack":"r","features":{}}`,
		},
		{
			Broker{Endpoints: []Endpoint{{"SSL", "h", 9093, "SSL"}}}.Encode(at),
			`{"version":5,"host":null,"port":-1,"endpoints":["SSL://h:9093"],"listener_security_protocol_map":{"SSL":"SSL"},"jmx_port":-1,"timestamp":"1700000000000","features":{}}`,
		},
		{
			Topic{ID: exampleID, Partitions: map[int32]Assignment{0: {Replicas: []int32{1, 2}}, 1: {[]int32{2, 1}, []int32{2}, []int32{1}}}}.Encode(),
			`{"version":3,"topic_id":"QQAAAAAAAAAAAAAAAAAA_w","partitions":{"0":[1,2],"1":[2,1]},"adding_replicas":{"1":[2]},"removing_replicas":{"1":[1]}}`,
		},
		{
			Broker{Endpoints: []Endpoint{{"SSL", "h", 9093, "SSL"}}, FirstEpoch: 7}.Encode(at),
			`{"version":5,"host":null,"port":-1,"endpoints":["SSL://h:9093"],"listener_security_protocol_map":{"SSL":"SSL"},"jmx_port":-1,"timestamp":"1700000000000","features":{},"millrace_first_epoch":7}`,
		},
		{State{Leader: 1, ControllerEpoch: 2, ISR: []int32{1, 2}}.Encode(), `{"version":1,"leader":1,"leader_epoch":0,"controller_epoch":2,"isr":[1,2]}`},
		{State{Leader: -1, Recovering: true}.Encode(), `{"version":1,"leader":-1,"leader_epoch":0,"controller_epoch":0,"isr":[],"leader_recovery_state":1}`},
		{Features{Finalized: map[string]int16{"x": 1}}.Encode(1), `{"version":1,"status":0,"features":{"x":{"min_version_level":1,"max_version_level":1}}}`},
		{Features{Enabled: true}.Encode(2), `{"version":2,"status":1,"features":{}}`},
		{Features{Finalized: map[string]int16{"x": 1}}.Encode(2), `{"version":2,"status":0,"features":{"x":{"max_version_level":1}}}`},
		{ProducerIDBlock{1, 0, 999}.Encode(), `{"version":1,"broker":1,"block_start":"0","block_end":"999"}`},
		{EncodeMoves([]Move{{kafka.Partition{Topic: "t", Index: 0}, []int32{2, 3}}}), `{"version":1,"partitions":[{"topic":"t","partition":0,"replicas":[2,3]}]}`},
		{encodeConfig(nil), `{"version":1,"config":{}}`},
	} {
		if string(test.got) != test.want {
			t.Errorf("got  %s\nwant %s", test.got, test.want)
		}
	}
}

// samples collects what the decoder tests feed in, as seeds for fuzzing.
type samples struct {
	testing.TB
	seen [][]byte
}

func expectDecoded[T any](s *samples, decode func([]byte) (T, error), data string, want T) {
	s.Helper()
	for _, saved := range []string{data, "\xef\xbb\xbf " + data + "\r\n"} {
		s.seen = append(s.seen, []byte(saved))
		got, err := decode([]byte(saved))
		if diff := cmp.Diff(want, got, cmpopts.EquateEmpty()); err != nil || diff != "" {
			s.Errorf("%q: %v\n%s", saved, err, diff)
		}
	}
}

func expectMalformed[T any](s *samples, decode func([]byte) (T, error), inputs ...string) {
	s.Helper()
	for _, data := range append(inputs, "null", "[]", "{", "\x00") {
		s.seen = append(s.seen, []byte(data))
		if got, err := decode([]byte(data)); !errors.Is(err, ErrMalformed) {
			s.Errorf("%.80q: got %+v, %v", data, got, err)
		}
	}
}

func checkDecoders(tb testing.TB) [][]byte {
	tb.Helper()
	s := &samples{TB: tb}
	plain := Broker{Endpoints: []Endpoint{{"PLAINTEXT", "h", 9092, "PLAINTEXT"}}}
	expectDecoded(s, decodeBroker, `{"version":1,"host":"h","port":9092,"jmx_port":9999,"timestamp":"1"}`, plain)
	expectDecoded(s, decodeBroker, `{"version":2,"host":"h","port":9092,"endpoints":["PLAINTEXT://h:9092"],"timestamp":1}`, plain)
	expectDecoded(s, decodeBroker, `{"version":3,"host":null,"port":-1,"endpoints":["SASL_SSL://[::1]:1"],"rack":"r"}`,
		Broker{Endpoints: []Endpoint{{"SASL_SSL", "::1", 1, "SASL_SSL"}}, Rack: "r"})
	expectDecoded(s, decodeBroker, `{"version":5,"endpoints":["in://:2"],"listener_security_protocol_map":{"in":"ssl"},"rack":null,"features":{"x":{"min_version":1,"max_version":2}}}`,
		Broker{Endpoints: []Endpoint{{"IN", "", 2, "SSL"}}, Features: map[string]FeatureRange{"x": {1, 2}}})
	expectMalformed(s, decodeBroker, "", `{"version":5}`, `{"endpoints":["h:1"]}`, `{"endpoints":["IN://h:1"]}`, `{"endpoints":["SSL://h:65536"]}`,
		`{"endpoints":["SSL://`+strings.Repeat("h", 1<<15)+`:1"]}`, `{"endpoints":["SSL://h:1"],"rack":"`+strings.Repeat("r", 1<<15)+`"}`)

	expectDecoded(s, decodeTopic, `{"version":1,"partitions":{"0":[1,2]}}`, Topic{Partitions: map[int32]Assignment{0: {Replicas: []int32{1, 2}}}})
	expectDecoded(s, decodeTopic, `{"version":3,"topic_id":"QQAAAAAAAAAAAAAAAAAA_w","partitions":{"4":[2,1]},"adding_replicas":{"4":[2]},"removing_replicas":{"4":[1],"5":[1]}}`,
		Topic{ID: exampleID, Partitions: map[int32]Assignment{4: {[]int32{2, 1}, []int32{2}, []int32{1}}}})
	expectMalformed(s, decodeTopic, "", "{}", `{"partitions":{"x":[1]}}`, `{"partitions":{"-1":[1]}}`, `{"partitions":{"0":[]}}`,
		`{"partitions":{"0":[1,1]}}`, `{"partitions":{"0":[-1]}}`, `{"topic_id":"short","partitions":{"0":[1]}}`)

	expectDecoded(s, decodeState, `{"controller_epoch":3,"leader":1,"version":1,"leader_epoch":2,"isr":[1],"leader_recovery_state":1}`,
		State{Leader: 1, LeaderEpoch: 2, ControllerEpoch: 3, ISR: []int32{1}, Recovering: true})
	expectDecoded(s, decodeState, `{"leader":-1,"leader_epoch":2,"isr":[]}`, State{Leader: NoLeader, LeaderEpoch: 2})
	expectMalformed(s, decodeState, "", "{}", `{"leader":1,"leader_epoch":0}`, `{"leader":-2,"leader_epoch":0,"isr":[1]}`)

	expectDecoded(s, decodeController, "7", 7)
	expectDecoded(s, decodeController, `{"version":1,"brokerid":7,"timestamp":1}`, 7)
	expectMalformed(s, decodeController, "", "{}")
	expectDecoded(s, decodeEpoch, "0", 0)
	expectMalformed(s, decodeEpoch, "", "-1", "2147483647")

	expectDecoded(s, decodeClusterID, `{"version":"1","id":"abc"}`, "abc")
	expectMalformed(s, decodeClusterID, "", `{"version":"1"}`)
	expectDecoded(s, decodeFeatures, `{"version":1,"status":1,"features":{"x":{"min_version_level":1,"max_version_level":2}}}`, Features{true, map[string]int16{"x": 2}})
	expectMalformed(s, decodeFeatures, "", "{}", `{"status":2}`)
	expectDecoded(s, decodeProducerIDBlock, `{"version":1,"broker":1,"block_start":"0","block_end":"999"}`, ProducerIDBlock{1, 0, 999})
	expectMalformed(s, decodeProducerIDBlock, "{}", `{"block_start":"5","block_end":"4"}`)

	expectDecoded(s, decodeConfig, `{"version":1,"config":{"a":"b"}}`, map[string]string{"a": "b"})
	expectMalformed(s, decodeConfig, `{"config":{"a":1}}`)
	expectDecoded(s, DecodeConfigChange, `{"version":1,"entity_type":"topics","entity_name":"t"}`, TopicEntity("t"))
	expectDecoded(s, DecodeConfigChange, `{"version":2,"entity_path":"users/u/clients/<default>"}`, Entity{UserKind, "u/clients/<default>"})
	expectMalformed(s, DecodeConfigChange, "{}", `{"version":2,"entity_path":"cats/c"}`, `{"version":2,"entity_path":"users/"}`,
		`{"version":2,"entity_path":"users/../../controller"}`, `{"version":2,"entity_path":"topics/a/b"}`)

	expectDecoded(s, DecodePartitions, `{"version":1,"partitions":[{"topic":"t","partition":3}]}`, []kafka.Partition{{Topic: "t", Index: 3}})
	expectMalformed(s, DecodeMoves, "", `{"partitions":[{"topic":"t"}]}`, `{"partitions":[null]}`)
	expectDecoded(s, decodeRoster, `{"version":1,"epoch":7,"brokers":{"1":["x"]},"never_registered":[9]}`,
		Roster{Epoch: 7, Serves: map[int32][]string{1: {"x"}}, NeverRegistered: []int32{9}})
	expectMalformed(s, decodeRoster, "", `{"epoch":-1}`, `{"brokers":{"one":[]}}`)
	expectDecoded(s, DecodeLogDirEvent, `{"version":1,"broker":0,"event":1}`, 0)
	expectMalformed(s, DecodeLogDirEvent, "", "{}")
	return s.seen
}

func TestDecoders(t *testing.T) { checkDecoders(t) }

// FuzzDecoders holds that bad contents are reported as malformed, and that whatever is accepted
// can be written back unchanged.
func FuzzDecoders(f *testing.F) {
	for _, data := range checkDecoders(f) {
		if len(data) < 1000 {
			f.Add(data)
		}
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		roundTrip(t, data, decodeTopic, Topic.Encode)
		roundTrip(t, data, decodeState, State.Encode)
		roundTrip(t, data, decodeFeatures, func(f Features) []byte { return f.Encode(2) })
		roundTrip(t, data, decodeConfig, encodeConfig)
		roundTrip(t, data, DecodeMoves, EncodeMoves)
		roundTrip(t, data, decodeBroker, nil)
		roundTrip(t, data, decodeRoster, nil)
		roundTrip(t, data, decodeProducerIDBlock, nil)
		roundTrip(t, data, decodeController, nil)
		roundTrip(t, data, decodeEpoch, nil)
		roundTrip(t, data, decodeClusterID, nil)
		roundTrip(t, data, decodeJSON[logEndsJSON], encodeJSON[logEndsJSON])
		roundTrip(t, data, DecodeConfigChange, nil)
		roundTrip(t, data, DecodeLogDirEvent, nil)
		roundTrip(t, data, DecodePartitions, nil)
	})
}

func roundTrip[T any](t *testing.T, data []byte, decode func([]byte) (T, error), encode func(T) []byte) {
	t.Helper()
	first, err := decode(data)
	if err != nil && !errors.Is(err, ErrMalformed) {
		t.Fatalf("%T: %v", first, err)
	}
	if err != nil || encode == nil {
		return
	}
	second, err := decode(encode(first))
	if diff := cmp.Diff(first, second, cmpopts.EquateEmpty()); err != nil || diff != "" {
		t.Fatalf("%T: %v\n%s", first, err, diff)
	}
}
