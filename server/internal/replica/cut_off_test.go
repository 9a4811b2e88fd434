package replica

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/millrace-broker/millrace/internal/store/embedded"
	"github.com/millrace-broker/millrace/segment/batch"
)

const sessionTimeout = 18 * time.Second // the default

type silentStore struct{ Session }

func (silentStore) InContact() bool { return false }

// writeUnconfirmed appends with acks=1.
func (n *node) writeUnconfirmed() error {
	writes := []Write{{Partition: n.partition(), Records: batchOf(batch.Builder{}, "x")}}
	new(Appender).Append(writes, AppendOptions{})
	return writes[0].Err
}

func TestALeaderThatMayHaveBeenSucceededTakesNoUnconfirmedWrite(t *testing.T) {
	loseStore := func(n *node) { n.opts.Store = silentStore{n.opts.Store} }
	for name, c := range map[string]struct {
		inSync      []int32
		cut         func(*node)
		stillAsking bool
		want        error
	}{
		"cut off from all":            {inSync: []int32{1, 2}, cut: loseStore, want: kerr.NotLeaderForPartition},
		"no role since a new session": {inSync: []int32{1, 2}, cut: func(n *node) { n.opts.Store.(*embedded.Conn).Expire() }, want: kerr.NotLeaderForPartition},
		"only the followers are gone": {inSync: []int32{1, 2}, cut: func(*node) {}},
		"only the store is gone":      {inSync: []int32{1, 2}, cut: loseStore, stillAsking: true},
		"nobody could succeed it":     {inSync: []int32{1}, cut: loseStore},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				a, b := newNode(t, 1), newNode(t, 2)
				tell(role(0, c.inSync...), a, b)
				if len(c.inSync) > 1 {
					b.pull(a, 1)
				}
				c.cut(a)
				time.Sleep(sessionTimeout + time.Second)
				if c.stillAsking {
					a.Fetching(2)
				}
				wantError(t, a.writeUnconfirmed(), c.want)
			})
		})
	}
}

func TestAFollowerThatAsksOnlyForOtherPartitionsIsNoContact(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		a, b := newNode(t, 1), newNode(t, 2)
		tell(role(0, 1, 2), a, b)
		b.pull(a, 1)
		a.opts.Store = silentStore{a.opts.Store}
		must(t, a.writeUnconfirmed())
		time.Sleep(sessionTimeout + time.Second)
		a.Fetching(2)
		wantError(t, a.writeUnconfirmed(), kerr.NotLeaderForPartition)
		b.pull(a, 1)
		must(t, a.writeUnconfirmed())
	})
}
