package txn

import (
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/millrace-broker/millrace/internal/coordrecord"
	"github.com/millrace-broker/millrace/server/internal/coordinator/txn/ledger"
	"github.com/millrace-broker/millrace/server/internal/late"
)

// errSuperseded is a code that every client retries, and that apply does not wait on.
var errSuperseded = kerr.CoordinatorLoadInProgress

// connections keeps a request that was held up on an old connection from acting on a later transaction.
// All transactions of an epoch carry the same producer id and epoch, so only the connection tells (KAFKA-17754).
//
// It outlives the shards, so that a reload costs no client a retry.
type connections struct {
	order late.Order[string]
	// trust has a transaction's start time as its round.
	trust late.Trust[string]
}

// guard is the ledger as one request sees it, under the shard's lock.
type guard struct {
	*connections
	ledger   *ledger.Ledger
	tookOver time.Time
	id       string
	conn     late.Conn
	nowMs    int64
}

func (s *shard) guard(id string, conn late.Conn, nowMs int64) guard {
	return guard{&s.c.connections, s.ledger, s.log.TookOver(), id, conn, nowMs}
}

func (g guard) admit() bool { return g.order.Admit(g.id, g.conn) }

// init refuses a late InitProducerId, which would fence the producer that its repeat has started.
func (g guard) init(claim ledger.Claim) (ledger.Producer, *ledger.Change, error) {
	// The ledger itself recognises the repeat of a claim that names its producer.
	if claim.Current == ledger.NoProducer && !g.admit() {
		return ledger.NoProducer, nil, errSuperseded
	}
	granted, change, err := g.ledger.Init(g.id, claim, g.nowMs)
	if change != nil {
		g.order.Reset(g.id, g.conn)
	}
	return granted, change, err
}

// add refuses a late addition, which would open a transaction that times out and fences its producer.
func (g guard) add(producer ledger.Producer, partitions ledger.Partitions) (*ledger.Change, error) {
	t, err := g.ledger.OwnedBy(g.id, producer)
	if err != nil {
		return nil, err
	}
	if !g.admit() {
		return nil, errSuperseded
	}
	change, err := g.ledger.Add(g.id, producer, partitions, g.nowMs)
	if err != nil {
		return nil, err
	}
	if change != nil {
		t = change.Next
	}
	g.trust.Renew(g.id, g.conn, t.StartTimeMs)
	return change, nil
}

// end lets only a connection that is known to be of this transaction decide it.
func (g guard) end(producer ledger.Producer, commit bool) (*ledger.Change, error) {
	t, err := g.ledger.OwnedBy(g.id, producer)
	if err != nil {
		return nil, err
	}
	if t.State != coordrecord.Ongoing {
		g.order.Note(g.id, g.conn)
	} else if !g.admit() || !g.belongsTo(t) {
		return nil, kerr.ConcurrentTransactions
	}
	return g.ledger.End(g.id, producer, commit, g.nowMs)
}

// belongsTo reports whether the request is surely not of an earlier transaction. Its repeat always is trusted.
func (g guard) belongsTo(t *ledger.Txn) bool {
	trusted := g.trust.Renew(g.id, g.conn, t.StartTimeMs)
	// The start time may be by another coordinator's clock, so it is not enough by itself.
	younger := g.conn.Greeted && g.conn.Opened.UnixMilli() > t.StartTimeMs && g.conn.Opened.After(g.tookOver)
	return trusted || younger
}
