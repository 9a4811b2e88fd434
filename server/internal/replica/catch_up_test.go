package replica

import (
	"path/filepath"
	"testing"
	"testing/synctest"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/millrace-broker/millrace/internal/wire"
	"github.com/millrace-broker/millrace/segment/batch"
)

func TestTheOldCopyOutlastsAHighWatermarkThatLags(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := newNode(t, 2)
		_, err := b.opts.Engine.Create(t0, topicID)
		must(t, err)
		_, err = b.opts.Engine.StartOver(t0)
		must(t, err)
		b.followPartitions(0)

		tagged := wire.FetchResponse{Partitions: []wire.FetchResult{{CatchUp: &wire.CatchUp{HoldID: 1, Target: 2}}}}
		decoded := kmsg.FetchResponse{Version: 12}
		must(t, decoded.ReadFrom(tagged.AppendTo(nil, decoded.Version, nil)))
		for offset, want := range []int{1, 0} {
			answer := answerWith(0, batchOf(batch.Builder{BaseOffset: int64(offset)}, "x"))
			answer.UnknownTags = decoded.Topics[0].Partitions[0].UnknownTags
			_, c := b.nextFetch()
			c.reply(fetchResponse(0, answer))
			kept, err := filepath.Glob(filepath.Join(b.stored().Dir(), "*-stray"))
			must(t, err)
			wantEqual(t, "old copies", len(kept), want)
		}
	})
}
