package fetcher

import (
	"bytes"
	"context"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/millrace-broker/millrace/segment/batch"
	"github.com/millrace-broker/millrace/server/internal/settings"
)

func batchAt(offset int64) batch.Batch {
	var builder batch.Builder
	builder.Add(0, nil, []byte("value"))
	b := builder.Build()
	b.SetBaseOffset(offset)
	return b
}

// answers is a peer that gives these responses in turn.
type answers []*kmsg.FetchResponse

func (a *answers) Request(context.Context, kmsg.Request) (kmsg.Response, error) {
	next := (*a)[0]
	*a = (*a)[1:]
	return next, nil
}

func answer(code int16, highWatermark int64, batches ...batch.Batch) *kmsg.FetchResponse {
	partition := kmsg.FetchResponseTopicPartition{ErrorCode: code, HighWatermark: highWatermark, RecordBatches: slices.Concat(batches...)}
	return &kmsg.FetchResponse{Topics: []kmsg.FetchResponseTopic{{Partitions: []kmsg.FetchResponseTopicPartition{partition}}}}
}

func TestOnlySoundCommittedBatchesAreTakenFromAPeer(t *testing.T) {
	five, six := batchAt(5), batchAt(6)
	spoilt := bytes.ReplaceAll(six, []byte("value"), []byte("VALUE"))
	for name, c := range map[string]struct {
		answers answers
		batches int
		err     string
	}{
		"all":                  {answers: answers{answer(0, 7, five, six)}, batches: 2},
		"uncommitted":          {answers: answers{answer(0, 6, five, six)}, batches: 1},
		"nothing committed":    {answers: answers{answer(0, 5, five)}},
		"a partial last batch": {answers: answers{answer(0, 7, five, six[:30])}, batches: 1},
		"damaged further on":   {answers: answers{answer(0, 7, five, spoilt)}, batches: 1},
		"out of order":         {answers: answers{answer(0, 7, six, five)}, batches: 1},
		"throttled at first":   {answers: answers{{ThrottleMillis: 1}, answer(0, 7, five)}, batches: 1},
		"damaged":              {answers: answers{answer(0, 7, spoilt)}, err: "damaged too"},
		"no records":           {answers: answers{answer(0, 7)}, err: "no records"},
		"no partition":         {answers: answers{{}}, err: "does not name"},
		"denied":               {answers: answers{answer(kerr.TopicAuthorizationFailed.Code, -1)}, err: "right to read"},
	} {
		peer := Peer{Fetcher: settings.Fetcher{Version: 15}, Link: &c.answers}
		batches, err := peer.Read(t.Context(), 5)
		if len(batches) != c.batches || (err == nil) != (c.err == "") || err != nil && !strings.Contains(err.Error(), c.err) {
			t.Errorf("%s: got %d batches and %v", name, len(batches), err)
		}
	}
}

func FuzzSoundBatches(f *testing.F) {
	f.Add([]byte(slices.Concat(batchAt(5), batchAt(6))), int64(5), int64(7))
	f.Fuzz(func(t *testing.T, records []byte, offset, limit int64) {
		sound, _ := SoundBatches(records, offset, limit)
		if !bytes.HasPrefix(records, slices.Concat(sound...)) {
			t.Fatal("the batches are not those that were sent")
		}
		for _, b := range sound {
			if b.CheckCRC() != nil || b.LastOffset() < offset || b.LastOffset() >= limit {
				t.Fatalf("took a batch that ends at %d", b.LastOffset())
			}
		}
	})
}
