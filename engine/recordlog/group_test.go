package recordlog

import (
	"errors"
	"fmt"
	"strings"
	"sync"
	"testing"

	"github.com/millrace-broker/millrace/segment/batch"
)

func TestAppendsThatShareABatchKeepTheirOwnOffsetsAndErrors(t *testing.T) {
	for _, segmentBytes := range []int64{0, 700} {
		l := open(t, t.TempDir(), &Settings{Compact: true, SegmentBytes: segmentBytes})
		const writers, each = 16, 10
		var ends sync.Map
		var running sync.WaitGroup
		for writer := range writers {
			running.Go(func() {
				for i := range each {
					key := fmt.Sprint(writer, ".", i)
					value := []byte(strings.Repeat("v", writer*10))
					if _, err := l.Append(Record{Key: []byte("lost")}, Record{}); !errors.Is(err, batch.ErrInvalidRecord) {
						t.Errorf("a record without a key gave %v", err)
					}
					end, err := l.Append(Record{Key: []byte(key + "a"), Value: value}, Record{Key: []byte(key + "b"), Value: value})
					if durable := l.own.log.Replica().Durable(); err != nil || durable < end {
						t.Errorf("an append gave %d and %v, with %d on the disk", end, err, durable)
					}
					ends.Store(key+"a", end-1)
					ends.Store(key+"b", end)
				}
			})
		}
		running.Wait()
		records, err := collect(l.Records(0))
		ok(t, err)
		same(t, len(records), writers*each*2)
		for _, r := range records {
			if end, _ := ends.Load(string(r.Key)); end != r.Offset+1 {
				t.Errorf("%s is at %d, and was said to end at %v", r.Key, r.Offset, end)
			}
		}
	}
}
