package group

import (
	"testing"
	"time"

	"github.com/millrace-broker/millrace/server/internal/coordinator/statelog"
)

// appendRecord takes effect at the next reload.
func (f *fixture) appendRecord(key, value []byte) {
	f.t.Helper()
	s, _, err := f.shardFor("g")
	f.want(err, nil)
	done := make(chan error, 1)
	f.want(s.log.Append(statelog.Entry{Records: []statelog.Record{{Key: key, Value: value}}, Done: func(_ int64, err error) { done <- err }}), nil)
	f.want(<-done, nil)
}

func TestAGroupOfKafka4CountsAsLiveUntilItsLastRecord(t *testing.T) {
	const consumer, streams = 3, 17
	for _, c := range []struct {
		kind    byte
		deleted bool
		want    int64
	}{{consumer, false, 5}, {streams, false, 5}, {consumer, true, -1}, {streams, true, -1}} {
		run(t, func(f *fixture) {
			old := at(a0, 5)
			old.CommitTimeMs -= 2 * retention.Milliseconds()
			f.want(f.commit(nil, old), nil)
			key := []byte{0, c.kind, 0, 1, 'g'}
			f.appendRecord(key, []byte{0, 0, 0, 0, 0, 2, 0})
			if c.deleted {
				f.appendRecord(key, nil)
			}
			f.reload()
			time.Sleep(retention - time.Second)
			f.wantOffsets(c.want, -1)
			time.Sleep(2 * time.Minute)
			f.wantOffsets(-1, -1)
		})
	}
}
