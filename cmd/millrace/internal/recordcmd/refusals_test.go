package recordcmd

import (
	"encoding/binary"
	"errors"
	"maps"
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// answerFrame is a produce response for partition 3.
func answerFrame(version, code int16) []byte {
	resp := kmsg.ProduceResponse{Version: version, Topics: []kmsg.ProduceResponseTopic{{
		Partitions: []kmsg.ProduceResponseTopicPartition{{Partition: 3, ErrorCode: code, ErrorMessage: new("disk is full")}},
	}}}
	frame := binary.BigEndian.AppendUint64(nil, 0) // the size and the correlation id
	if resp.IsFlexible() {
		frame = append(frame, 0)
	}
	frame = resp.AppendTo(frame)
	binary.BigEndian.PutUint32(frame, uint32(len(frame)-4))
	return frame
}

func refusalsIn(stream []byte, version int16, bytesPerRead int) map[int32]string {
	c := watchedConn{refusals: &refusals{byPartition: map[int32]error{}}, producing: true, version: version}
	for data := range slices.Chunk(stream, bytesPerRead) {
		c.took(data)
	}
	texts := map[int32]string{}
	for index, err := range c.refusals.latest() {
		texts[index] = err.Error()
	}
	return texts
}

func TestARefusalLastsUntilABatchIsAccepted(t *testing.T) {
	for _, version := range []int16{8, 11} {
		refused := answerFrame(version, kerr.KafkaStorageError.Code)
		if got := refusalsIn(refused, version, 7); got[3] != "disk is full (KAFKA_STORAGE_ERROR)" {
			t.Errorf("version %d: got %v", version, got)
		}
		if got := refusalsIn(append(refused, answerFrame(version, 0)...), version, 1000); len(got) > 0 {
			t.Errorf("version %d: %v is left", version, got)
		}
	}
}

func FuzzResponsesAreReadAlikeInAnyPieces(f *testing.F) {
	f.Add(answerFrame(11, 56), int16(11))
	f.Add(append(answerFrame(3, 19), 0xff, 0xff, 0xff, 0xff), int16(3))
	f.Fuzz(func(t *testing.T, stream []byte, version int16) {
		if whole, bytewise := refusalsIn(stream, version, len(stream)+1), refusalsIn(stream, version, 1); !maps.Equal(whole, bytewise) {
			t.Errorf("got %v at once, and %v byte by byte", whole, bytewise)
		}
	})
}

func TestWhichFetchErrorsAreRetried(t *testing.T) {
	o := obstacles{}
	for try := 1; try <= recreatedAfter; try++ {
		if !o.note(kgo.FetchError{Topic: "t", Partition: 0, Err: kerr.KafkaStorageError}) {
			t.Error("a storage error ends the reading")
		}
		if got := o.note(kgo.FetchError{Topic: "t", Partition: 1, Err: kerr.UnknownTopicID}); got != (try < recreatedAfter) {
			t.Errorf("an unknown topic id, try %d: retried is %v", try, got)
		}
	}
	for _, err := range []error{kerr.TopicAuthorizationFailed, errors.New("a bad batch")} {
		if o.note(kgo.FetchError{Topic: "t", Err: err}) {
			t.Errorf("%v is retried", err)
		}
	}
}
