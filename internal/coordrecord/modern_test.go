package coordrecord

import (
	"bytes"
	"errors"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/millrace-broker/millrace/internal/kafka"
)

const idHex = "07000000000000000000000000000000 "

// The bytes are spelled out from Kafka's schemas.
var modernVectors = []struct {
	key              ModernKey
	value            ModernValue
	keyHex, valueHex string
}{
	{ModernKey{ConsumerEpochType, "g", ""}, ConsumerEpoch{2, 9}, "0003 000167", "0000 00000002 01 00 08" + long9},
	{ModernKey{ConsumerEpochType, "g", ""}, ConsumerEpoch{2, 0}, "0003 000167", "0000 00000002 00"},
	{ModernKey{ShareEpochType, "g", ""}, ShareEpoch{2, 9}, "000b 000167", "0000 00000002" + long9 + "00"},
	{
		ModernKey{ConsumerMemberType, "g", "m"},
		ConsumerMember{
			InstanceID: new("i"), ClientID: "c", ClientHost: "h", Topics: []string{"t"}, RebalanceTimeoutMs: 7,
			Classic: &ClassicMember{6, []ClassicProtocol{{"p", []byte{1}}}},
		},
		"0005 000167 00016d", "0000 0269 00 0263 0268 02 0274 00 00000007 00 01 00 0c 01 00000006 02 0270 0201 00 00",
	},
	{
		ModernKey{ConsumerCurrentType, "g", "m"},
		ConsumerCurrent{3, 2, 1, []TopicPartitions{{kafka.TopicID{7}, []int32{4}, []int32{2}}}, nil},
		"0008 000167 00016d", "0000 00000003 00000002 01 02" + idHex + "02 00000004 01 00 05 02 00000002 01 00",
	},
	{
		ModernKey{ShareTargetType, "g", "m"},
		Target{[]TopicPartitions{{ID: kafka.TopicID{7}, Partitions: []int32{4}}}},
		"000d 000167 00016d", "0000 02" + idHex + "02 00000004 00 00",
	},
	{
		ModernKey{ShareTopicsType, "g", ""},
		ShareTopics{Initialized: []NamedPartitions{{kafka.TopicID{7}, "t", []int32{0}}}},
		"000f 000167", "0000 01 02" + idHex + "0274 02 00000000 00 01 00",
	},
	{ModernKey{RegexType, "g", "."}, RegexMatches{[]string{"t"}, 5, 9}, "0010 000167 00012e", "0000 02 0274" + long5 + long9 + "00"},
}

func TestModernRecordsAreKafkas(t *testing.T) {
	for _, v := range modernVectors {
		keyBytes, valueBytes := unhex(t, v.keyHex), unhex(t, v.valueHex)
		if key, err := DecodeKey(keyBytes); err != nil || key != v.key {
			t.Errorf("%x is the key %v (%v), want %v", keyBytes, key, err, v.key)
		}
		if value, err := v.key.DecodeValue(valueBytes); err != nil || !cmp.Equal(value, v.value) {
			t.Errorf("%v is %v (%v), want %v", v.key, value, err, v.value)
		}
		for want, r := range map[string]record{string(keyBytes): v.key, string(valueBytes): v.value} {
			if got, err := r.Encode(); err != nil || !bytes.Equal(got, []byte(want)) {
				t.Errorf("%v is written as %x (%v), want %x", r, got, err, want)
			}
		}
		for n := range valueBytes {
			if _, err := v.key.DecodeValue(valueBytes[:n]); !errors.Is(err, ErrMalformed) {
				t.Errorf("the first %d bytes of %v: %v", n, v.key, err)
			}
		}
	}
}

func TestModernValuesFromNewerBrokers(t *testing.T) {
	key := ModernKey{Type: ConsumerTargetEpochType}
	if got, err := key.DecodeValue(unhex(t, "0000 00000002 02 00 08"+long5+"07 01 ff")); err != nil || got != (TargetEpoch{2, 5}) {
		t.Errorf("with an unknown tag: %v, %v", got, err)
	}
	if _, err := key.DecodeValue(unhex(t, "0001 00000002 00")); !errors.Is(err, ErrUnknownVersion) {
		t.Errorf("at an unknown version: %v", err)
	}
}

func TestModernTextThatIsTooLong(t *testing.T) {
	long := strings.Repeat("x", 1<<15)
	classic := ConsumerMember{Classic: &ClassicMember{Protocols: []ClassicProtocol{{Name: long}}}}
	for _, r := range []record{ModernKey{RegexType, "g", long}, ShareMember{RackID: &long}, classic} {
		if _, err := r.Encode(); !errors.Is(err, ErrTooLong) {
			t.Errorf("%T: %v", r, err)
		}
	}
}

// FuzzModernValue checks that whatever decodes survives being written again.
func FuzzModernValue(f *testing.F) {
	for _, v := range modernVectors {
		f.Add(unhex(f, v.valueHex))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		for keyType, layout := range modernTypes {
			first, err := layout.decode(data)
			if err != nil {
				continue
			}
			encoded, err := first.Encode()
			if errors.Is(err, ErrTooLong) {
				continue
			}
			second, err := layout.decode(encoded)
			if diff := cmp.Diff(first, second, cmpopts.EquateEmpty()); err != nil || diff != "" {
				t.Fatalf("%v: %v\n%s", keyType, err, diff)
			}
		}
	})
}
