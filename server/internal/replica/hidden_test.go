package replica

import (
	"os"
	"path/filepath"
	"testing"
	"testing/synctest"

	"github.com/millrace-broker/millrace/internal/logdir"
	"github.com/millrace-broker/millrace/segment/batch"
)

func TestRecordsThatALeaderCannotVouchForStayHiddenAfterACrash(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := newNode(t, 2)
		b.followPartitions(0)
		_, c := b.nextFetch()
		c.reply(fetchResponse(0, answerWith(0, batchOf(batch.Builder{}, "uncommitted"))))
		deleted := answerWith(1)
		deleted.LogStartOffset = 1
		_, c = b.nextFetch()
		c.reply(fetchResponse(0, deleted))

		b.nextFetch() // with which it may join the in-sync set
		data, err := os.ReadFile(filepath.Join(b.stored().Dir(), logdir.LogStartCheckpoint))
		must(t, err)
		starts, err := logdir.DecodeOffsets(data)
		must(t, err)
		wantEqual(t, "the start on disk", starts[t0], 1)
	})
}
