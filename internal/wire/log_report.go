package wire

import (
	"github.com/twmb/franz-go/pkg/kbin"
	"github.com/twmb/franz-go/pkg/kmsg"
)

const (
	logReportTag = catchUpTag + 1

	// DebuggingReplica is the replica id with which ListOffsets gets the end of any replica's log, and not only the leader's.
	DebuggingReplica = -2
	// MaxReportedEpochs bounds the history in a [LogReport].
	MaxReportedEpochs = 16
)

// LogReport is a tagged field of our own in a partition of a ListOffsets response. A replica adds it to the end
// of its log when [DebuggingReplica] asks, so that a controller can compare logs. Apache Kafka gives the end alone.
type LogReport struct {
	// Committed is the highest high watermark that the replica knows of. It is above the end of a log that lost its tail.
	Committed int64
	// Incomplete means that records are missing from the middle or the start.
	Incomplete bool
	// Replaced means that the log was made in place of a missing one, and has yet to catch up.
	Replaced bool
	// Epochs are the latest leader epochs, in rising order.
	Epochs []EpochStart
}

// EpochStart says at which offset a leader epoch began.
type EpochStart struct {
	Epoch  int32
	Offset int64
}

// AddTo sets the field.
func (r *LogReport) AddTo(tags *kmsg.Tags) {
	field := kbin.AppendInt64(nil, r.Committed)
	field = kbin.AppendBool(field, r.Incomplete)
	field = kbin.AppendBool(field, r.Replaced)
	field = kbin.AppendArrayLen(field, len(r.Epochs))
	for _, e := range r.Epochs {
		field = kbin.AppendInt32(field, e.Epoch)
		field = kbin.AppendInt64(field, e.Offset)
	}
	tags.Set(logReportTag, field)
}

// LogReportIn returns the field, if the tags hold a sound one.
func LogReportIn(tags *kmsg.Tags) (report LogReport, found bool) {
	tags.Each(func(tag uint32, field []byte) {
		if tag != logReportTag {
			return
		}
		r := kbin.Reader{Src: field}
		read := LogReport{Committed: r.Int64(), Incomplete: r.Bool(), Replaced: r.Bool()}
		count := r.Int32()
		for range min(count, MaxReportedEpochs) {
			read.Epochs = append(read.Epochs, EpochStart{Epoch: r.Int32(), Offset: r.Int64()})
		}
		if r.Ok() && count <= MaxReportedEpochs {
			report, found = read, true
		}
	})
	return report, found
}
