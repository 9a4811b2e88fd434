package simulation

import (
	"context"
	"fmt"
	"log/slog"
	"sync"
	"time"

	"github.com/millrace-broker/millrace/internal/kafka"
	"github.com/millrace-broker/millrace/internal/vfs/memfs"

	"github.com/millrace-broker/millrace/internal/config"
	"github.com/millrace-broker/millrace/server/internal/api"
	"github.com/millrace-broker/millrace/server/internal/fetch"
	"github.com/millrace-broker/millrace/server/internal/metadata"
	"github.com/millrace-broker/millrace/server/internal/node"
	"github.com/millrace-broker/millrace/server/internal/peer"
	"github.com/millrace-broker/millrace/server/internal/replica"
)

const logDir = "/data"

// The periods are odd, so that the tasks of one broker never fall due together.
var commonSettings = []string{
	"log.dirs=" + logDir, "background.threads=2",
	"zookeeper.connect=127.0.0.1:1",    // never dialled: the simulated store stands in
	"controlled.shutdown.enable=false", // shutDown asks for that, so that a kill can interrupt it
	"replica.lag.time.max.ms=2502", "replica.fetch.wait.max.ms=997", "zookeeper.session.timeout.ms=1999",
	// A replica that has lost its disk is awaited for this long. It outlasts the faults, and ends within timeToRecover.
	"millrace.election.wait.ms=30011",
	"replica.high.watermark.checkpoint.interval.ms=1709", "log.cleaner.backoff.ms=601",
	"producer.id.expiration.check.interval.ms=1303",
	"replica.fetch.max.bytes=200", "auto.leader.rebalance.enable=false",
	"offsets.topic.num.partitions=1", "transaction.state.log.num.partitions=1", "millrace.transactions.v2.enable=true",
}

// machine is what outlasts a broker's process.
type machine struct {
	*world
	id      int32
	disk    *memfs.FS
	process *process // nil while it is down
	session *session // which may outlast the process
	// fetching has its fetches that a leader may yet hear, whichever process sent them.
	fetching []*exchange
}

// process is one life of a broker.
type process struct {
	*machine
	ctx         context.Context
	cancel      context.CancelFunc
	running     sync.WaitGroup
	pausedUntil time.Time
	leaving     bool

	broker       *node.Broker
	handlers     *api.Server
	coordinators replica.Observer
	fetches      *fetch.Service
}

func (n *machine) start() {
	n.endSession()
	p := &process{machine: n}
	p.ctx, p.cancel = context.WithCancel(context.Background())
	n.session = newSession(p)
	options := node.Options{
		Sources: config.Sources{Overrides: n.settings()},
		Disk:    n.disk,
		Store:   n.session,
		Dial:    func(to peer.Address) peer.Link { return p.linkTo(to.ID) },
		WrapObserver: func(coordinators replica.Observer) replica.Observer {
			p.coordinators = coordinators
			return p
		},
	}
	if *showEvents {
		options.Logger = slog.New(slog.NewTextHandler(n.t.Output(), nil)).With("broker", n.id)
	}
	broker, err := node.Start(p.ctx, options)
	n.must(err)
	p.broker, p.handlers = broker, broker.Handlers()
	p.fetches = p.handlers.Fetches
	n.session.registeredAt = time.Now()
	n.process = p
}

func (n *machine) settings() []string {
	own := []string{fmt.Sprint("broker.id=", n.id), fmt.Sprintf("listeners=PLAINTEXT://broker%d.invalid:9092", n.id)}
	own = append(own, "millrace.durability="+n.durability)
	if n.producerExpiration > 0 {
		own = append(own, fmt.Sprint("producer.id.expiration.ms=", n.producerExpiration.Milliseconds()))
	}
	return append(own, commonSettings...)
}

// exit stops the process cleanly, and leaves its session open.
func (p *process) exit() {
	p.cancel() // which ends the requests that it is serving, as closing its sockets would
	p.running.Wait()
	p.must(p.broker.Close())
	p.process = nil
}

func (p *process) paused() bool { return p.ctx.Err() == nil && time.Now().Before(p.pausedUntil) }

// later is an event in the process, unless that has ended by then.
func (p *process) later(delay time.Duration, name string, do func()) {
	p.after(delay, p, fmt.Sprint(p.id, " ", name), func() {
		if p.ctx.Err() == nil {
			do()
		}
	})
}

func (p *process) linkTo(id int32) *link { return &link{from: p, to: func() int32 { return id }} }

func (p *process) linkToController() *link { return &link{from: p, to: p.handlers.Metadata.Controller} }

func hasCoordinator(id kafka.Partition) bool {
	return id.Topic == metadata.OffsetsTopic || id.Topic == metadata.TransactionsTopic
}

// Elected has a coordinator end its last epoch in one step, and begin the new one in the next.
// At once, each would race with the requests that the change before it has woken.
func (p *process) Elected(partition *replica.Partition, epoch int32) {
	id := partition.ID()
	if hasCoordinator(id) {
		p.post(fmt.Sprint(p.id, " resigns"), func() {
			p.coordinators.Resigned(id)
			p.after(1, nil, "", func() { p.coordinators.Elected(partition, epoch) })
		})
	} else if log, err := partition.Log(epoch); err == nil {
		p.post(fmt.Sprint(p.id, " leads"), func() {
			if p.topic != nil {
				p.topic.elected(p, log, epoch)
			}
		})
	}
}

func (p *process) Resigned(id kafka.Partition) {
	if hasCoordinator(id) {
		p.post(fmt.Sprint(p.id, " resigns"), func() { p.coordinators.Resigned(id) })
	}
}
