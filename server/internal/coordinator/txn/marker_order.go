package txn

import (
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/millrace-broker/millrace/server/internal/late"
	"github.com/millrace-broker/millrace/server/internal/replica"
)

// errMarkerInDoubt is a code after which Kafka's coordinator sends the marker again.
var errMarkerInDoubt = kerr.NotEnoughReplicas

// markerSource is one coordinator's dealings with one producer. The log itself fences an earlier coordinator.
type markerSource struct {
	producerID       int64
	coordinatorEpoch int32
}

// markerOrder keeps a marker that was held up on an old connection from ending its producer's next transaction.
// A coordinator, Kafka's too, has one connection to a broker and one request in flight on it.
type markerOrder struct {
	// mu is held from the verdict on a marker until it is appended, so that its
	// repeat cannot pass it in between. It comes before the partitions' locks.
	mu    sync.Mutex
	order late.Order[markerSource]
	// answered is when each connection's last request was done. Its next was sent after that.
	answered late.Recent[uint64, time.Time]
}

// appendInOrder refuses the writes that may be late, and appends the others. They go with due, index for index.
func (o *markerOrder) appendInOrder(conn late.Conn, due []Marker, writes []replica.Write) {
	if !conn.InProcess() {
		o.mu.Lock()
		defer o.mu.Unlock()
		for i, m := range due {
			if w := &writes[i]; w.Err == nil && !o.admitLocked(conn, m, w.Partition) {
				w.Err = errMarkerInDoubt
			}
		}
	}
	var appender replica.Appender
	appender.Append(writes, replica.AppendOptions{AllAcks: true, Internal: true, InternalEpoch: -1})
}

func (o *markerOrder) admitLocked(conn late.Conn, m Marker, p *replica.Partition) bool {
	if !o.order.Admit(markerSource{m.ProducerID, m.CoordinatorEpoch}, conn) {
		return false
	}
	// If it was sent before this broker took the partition over, its repeat may have gone to another leader.
	tookOver := p.TookOver()
	return !conn.Opened.Before(tookOver) || !o.answered.Get(conn.Serial).Before(tookOver)
}

// done follows the last marker of a request.
func (o *markerOrder) done(conn late.Conn) {
	if conn.InProcess() {
		return
	}
	o.mu.Lock()
	defer o.mu.Unlock()
	o.answered.Put(conn.Serial, time.Now())
}
