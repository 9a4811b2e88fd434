package health

import (
	"encoding/json"
	"fmt"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// Both fields hold JSON, so that either end can add to them.
const (
	fieldTag = 0x4d52 // "MR", far above the tags that Kafka gives out

	maxQuestionBytes = 64 << 10
	maxReportBytes   = 4 << 20
)

// Question is the field of a DescribeLogDirs request. A broker that knows it answers with a [Report] and no
// directories, since describing those could wait for a disk.
type Question struct {
	// Topics, if there are any, leave out the replicas of all others.
	Topics []string `json:"topics,omitempty"`
	// Scrub asks the broker to check those replicas, or how far that has come. It takes the right to alter the cluster.
	Scrub *ScrubTicket `json:"scrub,omitempty"`
}

// ScrubTicket names a scrub that was asked for, so that the broker need not remember it. The zero value starts one.
type ScrubTicket struct {
	// BeganNs is a Unix time by the broker's own clock, and means nothing to anyone else.
	BeganNs int64 `json:"beganNs"`
	// Mended is how many stretches the broker had mended by then.
	Mended int64 `json:"mended"`
}

// ScrubProgress is how far a scrub has come.
type ScrubProgress struct {
	// Ticket goes into the next question.
	Ticket    ScrubTicket `json:"ticket"`
	Logs      int         `json:"logs"`
	LogsDone  int         `json:"logsDone"`
	Bytes     int64       `json:"bytes"`
	BytesDone int64       `json:"bytesDone"`
	// Mended counts the damaged stretches, of any topic, that the broker has replaced since the scrub began.
	Mended int64 `json:"mended"`
}

// AddTo sets the field.
func (q Question) AddTo(tags *kmsg.Tags) { setField(tags, q) }

// AddTo sets the field of the response.
func (r Report) AddTo(tags *kmsg.Tags) { setField(tags, r) }

// QuestionIn returns the field, or nil if the tags have none.
func QuestionIn(tags *kmsg.Tags) (*Question, error) { return fieldIn[Question](tags, maxQuestionBytes) }

// ReportIn returns the field, or nil if the tags have none.
func ReportIn(tags *kmsg.Tags) (*Report, error) { return fieldIn[Report](tags, maxReportBytes) }

func setField[T Question | Report](tags *kmsg.Tags, value T) {
	field, _ := json.Marshal(value) // neither type can fail to encode
	tags.Set(fieldTag, field)
}

func fieldIn[T Question | Report](tags *kmsg.Tags, maxBytes int) (*T, error) {
	var field []byte
	found := false
	tags.Each(func(tag uint32, value []byte) {
		if tag == fieldTag {
			field, found = value, true
		}
	})
	if !found {
		return nil, nil
	}
	if len(field) > maxBytes {
		return nil, fmt.Errorf("the health field has %d bytes, and may have %d", len(field), maxBytes)
	}
	value := new(T)
	if err := json.Unmarshal(field, value); err != nil {
		return nil, fmt.Errorf("the health field is malformed: %w", err)
	}
	return value, nil
}
