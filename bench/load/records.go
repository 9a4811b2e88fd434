package load

import (
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/millrace-broker/millrace/segment/batch"
)

// Batch returns the batch that a run sends, and its size before compression. Its values look like JSON events, so that
// codecs have ordinary work, and are the same every time.
func (o *Options) Batch() (b batch.Batch, plainBytes int) {
	const recordOverhead = 10
	builder := batch.Builder{Codec: o.Codec}
	random, now := rand.New(rand.NewPCG(1, 2)), time.Now().UnixMilli()
	var value []byte
	for builder.Count() == 0 || builder.Size()+o.RecordBytes+recordOverhead <= o.BatchBytes {
		for value = value[:0]; len(value) <= o.RecordBytes; {
			value = fmt.Appendf(value, `{"id":%d,"user":"u%d","event":"view","page":"/p/%d","session":"%x"}`,
				builder.Count(), random.IntN(1e5), random.IntN(1e3), random.Uint64())
		}
		builder.Add(now, nil, value[:o.RecordBytes])
	}
	plainBytes = builder.Size()
	return builder.Build(), plainBytes
}
