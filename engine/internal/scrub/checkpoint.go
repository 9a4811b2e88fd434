package scrub

import (
	"fmt"
	"strings"
	"time"

	"github.com/millrace-broker/millrace/internal/kafka"
	"github.com/millrace-broker/millrace/internal/logdir"
)

// encodeProgress returns the bytes of a logdir.ScrubCheckpoint.
func encodeProgress(logs []Log) []byte {
	data := logdir.AppendHeader(nil, len(logs))
	for _, l := range logs {
		name, p := l.Partition(), l.State().Progress()
		data = fmt.Appendln(data, name.Topic, name.Index, toMillis(p.Scrubbed), toMillis(p.Began), p.Next, p.Until)
	}
	return data
}

// decodeProgress returns nothing for a file that is malformed. A time after now counts as none.
func decodeProgress(data []byte, now time.Time) map[kafka.Partition]Progress {
	all := map[kafka.Partition]Progress{}
	err := logdir.DecodeTable(data, 6, func(fields []string) bool {
		var name kafka.Partition
		var p Progress
		var scrubbedMs, beganMs int64
		_, err := fmt.Sscan(strings.Join(fields, " "), &name.Topic, &name.Index, &scrubbedMs, &beganMs, &p.Next, &p.Until)
		p.Scrubbed, p.Began = fromMillis(scrubbedMs, now), fromMillis(beganMs, now)
		all[name] = p
		return err == nil
	})
	if err != nil {
		return nil
	}
	return all
}

func toMillis(t time.Time) int64 { return max(t.UnixMilli(), 0) }

func fromMillis(ms int64, now time.Time) time.Time {
	if ms <= 0 || ms > now.UnixMilli() {
		return time.Time{}
	}
	return time.UnixMilli(ms)
}
